//! Shows the nodes' logs when a test fails.

use std::{fs, thread};

use super::build_folder;

const LINES_SHOWN: usize = 40;

/// Prints the end of each named log, and keeps the whole of it in the build folder.
pub fn show_logs<'a>(logs: impl Iterator<Item = (&'a str, String)>) {
    let test = thread::current().name().unwrap_or("test").replace("::", ".");
    let kept = build_folder().join("failed-tests").join(test);
    for (name, log) in logs {
        let lines: Vec<_> = log.lines().collect();
        eprintln!("--- {name}\n{}", lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n"));
        let path = kept.join(name).with_extension("log");
        if let Err(cause) = fs::create_dir_all(&kept).and_then(|()| fs::write(path, &log)) {
            eprintln!("--- cannot keep this log: {cause}");
        }
    }
    eprintln!("--- whole logs are in {}", kept.display());
}
