//! Stopping when asked to.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

/// Ends `work` at SIGTERM or SIGINT, which a container's first process would otherwise ignore.
pub async fn until_signalled(work: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        outcome = work => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
