//! Child processes, folders and other changes to the machine that end with their handle.
//!
//! Destructors do not run in a killed test. So each change is undone by a shell that waits for a
//! pipe to close, which the kernel does however the test ends.

use std::{
    ffi::OsStr,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

/// Runs a shell script when dropped, or when this process dies.
pub struct Undo(Child);

impl Undo {
    /// The script gets the arguments as `$1` and on.
    pub fn new(script: &str, arguments: &[&OsStr]) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("trap '' HUP INT TERM; read -r _; {script}"), "undo"])
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(shell.expect("cannot start sh"))
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// A temporary folder.
pub struct Scratch {
    path: PathBuf,
    _removal: Undo,
}

impl Default for Scratch {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("holdfast-test-").tempdir();
        let path = folder.expect("cannot make a temporary folder").keep();
        // After a kill, the first try races with processes that are still writing.
        let script = r#"rm -rf "$1" || { sleep 2; rm -rf "$1"; }"#;
        Self { _removal: Undo::new(script, &[path.as_os_str()]), path }
    }
}

impl Scratch {
    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A running program. Dropping it kills it and its descendants.
pub struct Process {
    child: Child,
    _group: Undo,
}

impl Process {
    /// Starts the command in a process group of its own.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let group = Undo::new("kill -KILL 0", &[]);
        match command.process_group(group.0.id() as i32).spawn() {
            Ok(child) => Self { child, _group: group },
            Err(cause) => panic!("cannot start {command:?}: {cause}"),
        }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Signals it, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("cannot signal a child");
        }
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("cannot wait for a child")
    }

    pub(super) fn take_stdin(&mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a short-lived system tool, which must succeed, and returns its trimmed output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    match command.output() {
        Ok(output) if output.status.success() => {
            String::from_utf8_lossy(&output.stdout).trim().into()
        }
        Ok(output) => panic!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)),
        Err(cause) => panic!("cannot run {command:?}: {cause}; `deploy/setup.sh test` installs it"),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, pipe};

    use super::*;

    #[test]
    fn dropping_a_process_ends_its_descendants() {
        let (reader, writer) = pipe().unwrap();
        let script = "(sleep 30; echo survived) & echo started; wait";
        let process = Process::spawn(Command::new("sh").args(["-c", script]).stdout(writer));
        let (mut reader, mut output) = (BufReader::new(reader), String::new());
        reader.read_line(&mut output).unwrap();
        drop(process);
        reader.read_to_string(&mut output).unwrap();
        assert_eq!(output, "started\n");
    }
}
