//! Network faults, as nftables rules inside one node's own network namespace. They act on arriving
//! packets, so the sender learns nothing.

use std::{net::Ipv4Addr, path::PathBuf, process::Command};

use super::run;

/// The rules of the network namespace at this path.
pub struct Firewall(pub PathBuf);

impl Firewall {
    /// Silently drops everything from an address.
    pub fn drop_from(&self, source: Ipv4Addr) {
        self.add(&format!("ip saddr {source} drop"));
    }

    /// Answers everything from an address by resetting the connection.
    pub fn reset_from(&self, source: Ipv4Addr) {
        self.add(&format!("ip saddr {source} meta l4proto tcp reject with tcp reset"));
    }

    /// Drops what arrives beyond a rate, which TCP then settles at.
    pub fn throttle(&self, kibibytes_per_second: u32) {
        self.add(&format!("limit rate over {kibibytes_per_second} kbytes/second drop"));
    }

    /// Removes every fault.
    pub fn heal(&self) {
        self.nft("add table ip faults; delete table ip faults");
    }

    fn add(&self, rule: &str) {
        self.nft(&format!(
            "add table ip faults; add chain ip faults input {{ type filter hook input priority 0; }}; \
             add rule ip faults input {rule}"
        ));
    }

    fn nft(&self, script: &str) {
        let namespace = format!("--net={}", self.0.display());
        run(Command::new("nsenter").args([&namespace, "nft", script]));
    }
}
