//! Ctrl-C and SIGTERM: the first asks a command to finish cleanly, and the second ends it.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{
    fault::{Exit, Fault},
    output::note,
};

/// Takes the signals over. The token is cancelled by the first.
pub fn watch() -> Result<CancellationToken, Fault> {
    let listen = |kind| {
        signal(kind).map_err(|cause| Fault::failed(format!("cannot handle signals: {cause}")))
    };
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let token = CancellationToken::new();
    let asked = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if asked.is_cancelled() {
                note("error: interrupted again, so the outcome of what was under way is unknown");
                std::process::exit(Exit::OutcomeUnknown as i32);
            }
            asked.cancel();
        }
    });
    Ok(token)
}
