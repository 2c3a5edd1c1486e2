//! The raw disk under three writers that sync every write, as three replicas do.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    broker::NODES,
    load::{Bodies, KIB, WINDOW},
    metrics::{DISK_RATE, DISK_SYNC, FRESH_FILES, REUSED_FILES},
    results::quantile,
    session::Session,
    site::Folder,
};

const LONGEST_PASS: Duration = Duration::from_secs(1);
/// For each writer.
const PASS_BYTES: usize = 1 << 30;

pub fn measure(session: &Session) -> Result<()> {
    for _ in 0..session.options.runs {
        let folder = session.site.folder("disk")?;
        // A whole window to each sync is the best that a broker could do with these workloads.
        for files in [FRESH_FILES, REUSED_FILES] {
            let writes = pass(&folder, WINDOW * KIB)?;
            let seconds_each = writes.iter().sum::<f64>() / 1e3 / NODES as f64;
            let kibibytes_each = (writes.len() * WINDOW / NODES) as f64;
            session.record(DISK_RATE, files, kibibytes_each / seconds_each)?;
        }
        session.record(DISK_SYNC, REUSED_FILES, quantile(&mut pass(&folder, KIB)?, 0.5))?;
    }
    Ok(())
}

/// Has each writer append to a new file, or go round an old one. Gives each write's milliseconds.
fn pass(folder: &Folder, write_bytes: usize) -> io::Result<Vec<f64>> {
    let write = |writer: usize| -> io::Result<Vec<f64>> {
        let path = folder.path.join(writer.to_string());
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        let end = Some(file.metadata()?.len()).filter(|&bytes| bytes > 0).unwrap_or(u64::MAX);
        let (mut bodies, mut times) = (Bodies::new(write_bytes), Vec::new());
        let deadline = Instant::now() + LONGEST_PASS;
        for offset in (0..end).step_by(write_bytes).cycle() {
            let began = Instant::now();
            file.write_all_at(&bodies.take(), offset)?;
            file.sync_data()?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            if Instant::now() >= deadline || times.len() * write_bytes >= PASS_BYTES {
                break;
            }
        }
        Ok(times)
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..NODES).map(|writer| scope.spawn(move || write(writer))).collect();
        let times = writers.into_iter().map(|writer| writer.join().expect("a writer panicked"));
        Ok(times.collect::<io::Result<Vec<_>>>()?.concat())
    })
}
