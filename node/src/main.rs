//! The `holdfast` binary: a node, and the command line that talks to one.

mod cli;
mod config;
mod logging;
mod serve;

use std::process::ExitCode;

/// Buffers are made on one thread and freed on another, which glibc's allocator handles badly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::run()
}
