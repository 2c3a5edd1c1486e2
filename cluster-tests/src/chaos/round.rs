//! Inflicts one round of faults on the containers, and takes them back.

use std::{fs, net::Ipv4Addr, path::PathBuf};

use super::{
    compose::{Compose, Container, docker},
    schedule::{Fault, Step},
};
use crate::harness::{
    damage::{self, Damage},
    firewall::Firewall,
};

pub(super) struct Round<'a> {
    compose: &'a Compose,
    /// Who led when the round began.
    leader: String,
    struck: Vec<&'a Container>,
    killed: Vec<&'a Container>,
}

impl<'a> Round<'a> {
    pub(super) fn begin(compose: &'a Compose) -> Self {
        let status = compose.cli("cluster status").json();
        let leader = status["leader"].as_str().unwrap_or_default().into();
        Self { compose, leader, struck: Vec::new(), killed: Vec::new() }
    }

    /// Strikes a node that this round has spared so far, and says what it did.
    pub(super) fn inflict(&mut self, step: Step) -> String {
        let mut random = fastrand::Rng::with_seed(step.seed);
        let mut nodes: Vec<_> = self.compose.nodes.iter().collect();
        random.shuffle(&mut nodes);
        nodes.sort_by_key(|node| {
            (self.struck.contains(node), (node.name == self.leader) != step.at_leader)
        });
        let (node, others) = (nodes[0], &nodes[1..]);
        self.struck.push(node);

        let (mut detail, silently) = (String::new(), Firewall::drop_from);
        match step.fault {
            Fault::Kill => {
                node.docker("kill");
                self.killed.push(node);
            }
            Fault::KillAll => {
                nodes.retain(|node| node.state() == "running");
                docker("kill", &nodes);
                docker("start", &nodes);
            }
            Fault::Pause => node.docker("pause"),
            Fault::Restart => while_stopped(node, || ()),
            Fault::Isolate => {
                block(&[node], others, silently);
                block(others, &[node], silently);
            }
            Fault::Deafen => block(&[node], others, silently),
            Fault::Mute => block(others, &[node], silently),
            Fault::CutLink | Fault::ResetLink => {
                let how =
                    if step.fault == Fault::CutLink { silently } else { Firewall::reset_from };
                block(&[node], &others[..1], how);
                block(&others[..1], &[node], how);
                detail = format!(" and {}", others[0].name);
            }
            Fault::Wipe => {
                node.docker("kill");
                wipe(node);
                node.docker("start");
            }
            // After a kill, damage to the last moment's writes would pass for a torn write.
            Fault::Corrupt(how) => detail = while_stopped(node, || corrupt(node, how, &mut random)),
        }
        let role = if node.name == self.leader { " (leader)" } else { "" };
        format!("{:?} {}{role}{detail}", step.fault, node.name)
    }

    pub(super) fn heal(self) {
        for node in &self.compose.nodes {
            match node.state().as_str() {
                "running" => {}
                "paused" => node.docker("unpause"),
                _ if self.killed.contains(&node) => node.docker("start"),
                _ => panic!("{} exited by itself", node.name),
            }
            node.firewall().iter().for_each(Firewall::heal);
        }
    }
}

fn block(receivers: &[&Container], senders: &[&Container], how: fn(&Firewall, Ipv4Addr)) {
    for firewall in receivers.iter().filter_map(|node| node.firewall()) {
        senders.iter().filter_map(|node| node.ip()).for_each(|ip| how(&firewall, ip));
    }
}

fn while_stopped<T>(node: &Container, action: impl FnOnce() -> T) -> T {
    node.docker("stop");
    assert_eq!(node.inspect("{{.State.ExitCode}}"), "0", "how {} took SIGTERM", node.name);
    let result = action();
    node.docker("start");
    result
}

fn wipe(node: &Container) {
    for entry in fs::read_dir(node.data_dir()).expect("cannot read the volume").flatten() {
        let path = entry.path();
        let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        removed.expect("cannot wipe the volume");
    }
}

fn corrupt(node: &Container, how: Damage, random: &mut fastrand::Rng) -> String {
    let folder = node.data_dir();
    // Otherwise whichever kind of file is the more numerous would take nearly every hit.
    let segment = random.bool();
    let holds_nothing = |file: &PathBuf| {
        file.ends_with("ballast") || file.extension().is_some_and(|it| it == "spare")
    };
    let files = damage::files(&folder).into_iter().filter(|file| !holds_nothing(file));
    let files: Vec<_> = files.filter(|file| damage::is_segment(file) == segment).collect();
    let file = random.choice(&files).expect("a node has files of both kinds");
    how.apply(file, random);
    format!(" in {}", file.strip_prefix(&folder).unwrap_or(file).display())
}
