//! What the kernel says about the machine and about a process's use of it.

use std::{fs, thread, time::Duration};

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::time::sleep;

pub fn machine() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = field(&cpus, "model name").unwrap_or("an unnamed CPU");
    let memory_gib = kibibytes("/proc/meminfo", "MemTotal")? / 1024.0 / 1024.0;
    let (cores, kernel) = (thread::available_parallelism()?, rustix::system::uname());
    let kernel = kernel.release().to_string_lossy();
    Ok(format!("{cores} cores of {model}, {memory_gib:.0} GiB, Linux {kernel}"))
}

pub fn load_average() -> Result<f64> {
    let averages = fs::read_to_string("/proc/loadavg")?;
    Ok(averages.split(' ').next().unwrap_or_default().parse()?)
}

/// Raises the limit on open files as far as it goes, for this process and the nodes.
pub fn allow_many_files() -> Result<()> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(setrlimit(Resource::Nofile, limit)?)
}

/// User and system time so far, of all threads.
pub fn cpu_time(process: u32) -> Result<Duration> {
    let status = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_, after_name) = status.rsplit_once(')').context("a process's status has no name")?;
    let times = after_name.split_whitespace().skip(11).take(2);
    let ticks = times.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

/// Does the work, and gives the most anonymous memory, in MiB, that any of the processes had.
pub async fn peak_memory<T>(
    processes: &[u32],
    work: impl Future<Output = Result<T>>,
) -> Result<(T, f64)> {
    let mut peak_kib = 0_f64;
    let sample = async {
        loop {
            for process in processes {
                peak_kib = peak_kib.max(kibibytes(&format!("/proc/{process}/status"), "RssAnon")?);
            }
            sleep(Duration::from_millis(100)).await;
        }
    };
    let outcome: Result<T> = tokio::select! {
        biased;
        failure = sample => failure,
        outcome = work => outcome,
    };
    Ok((outcome?, peak_kib / 1024.0))
}

fn kibibytes(file: &str, name: &str) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let value = field(&text, name).with_context(|| format!("{file} has no {name}"))?;
    Ok(value.trim_end_matches(" kB").parse()?)
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
