//! The processes of one cluster, with their ports, folder and logs.

use std::{
    fs::File,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use holdfast_cluster_tests::harness::Process;
use rustix::process::Signal;

use crate::{options::Contender, session::Session, site::Folder};

pub const NODES: usize = 3;

pub struct Nodes {
    // Before the folder, so that they end before it is removed.
    processes: Vec<Process>,
    commands: Vec<Command>,
    pub folder: Folder,
    logs: PathBuf,
    name: String,
}

impl Nodes {
    pub fn new(session: &Session, contender: Contender) -> Result<Self> {
        let name = contender.name().to_lowercase().replace(' ', "-");
        let (folder, logs) = (session.site.folder(&name)?, session.site.logs.clone());
        Ok(Self { processes: Vec::new(), commands: Vec::new(), folder, logs, name })
    }

    /// Starts the next node.
    pub fn launch(&mut self, mut command: Command) -> Result<()> {
        let path = self.logs.join(format!("{}-{}.log", self.name, self.commands.len()));
        let log = File::options().create(true).append(true).open(path)?;
        command.current_dir(&self.folder.path).stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        self.processes.push(Process::spawn(&mut command));
        self.commands.push(command);
        Ok(())
    }

    /// Starts a node again, once it has ended.
    pub fn relaunch(&mut self, node: usize) {
        self.processes[node] = Process::spawn(&mut self.commands[node]);
    }

    pub fn signal(&mut self, node: usize, signal: Signal) {
        self.processes[node].signal(signal);
    }

    /// Signals every node, and waits for them all to end.
    pub async fn end_all(&mut self, signal: Signal) {
        self.processes.iter_mut().for_each(|process| process.signal(signal));
        while self.processes.iter_mut().any(|process| process.exit_status().is_none()) {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }

    pub fn ids(&self) -> Vec<u32> {
        self.processes.iter().map(Process::id).collect()
    }
}

/// The name of a node, in every broker.
pub fn node_name(node: usize) -> String {
    format!("n{node}")
}

pub fn node_named(name: &str) -> Result<usize> {
    (0..NODES).find(|&node| node_name(node) == name).context("the queue has no leader")
}

/// Free loopback ports, from below the range that outgoing connections take theirs from.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let ports: Vec<u16> = (fastrand::u16(20_000..30_000)..32_768).filter(is_free).take(N).collect();
    ports.try_into().ok().context("there are too few free ports")
}

/// The absolute path of a program that must exist.
pub fn program(path: &Path, remedy: &str) -> Result<PathBuf> {
    ensure!(path.is_file(), "there is no {}: {remedy}", path.display());
    Ok(std::path::absolute(path)?)
}

pub fn peer_program(session: &Session, path: &str) -> Result<PathBuf> {
    const REMEDY: &str = "give --peers the folder that cluster-tests/bench/setup.sh prints";
    program(&session.options.peers.as_ref().context(REMEDY)?.join(path), REMEDY)
}
