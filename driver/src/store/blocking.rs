//! Lets async code wait for work that blocks.

use crate::error::{Error, Result};

/// Runs `work` on a thread of its own, where it finishes even if the caller gives up. Nothing bounds or
/// watches that thread, so work on a pool goes through [`Store::on_pool`](super::Store::on_pool) instead.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|cause| Error::Unavailable(format!("the call did not finish: {cause}")))?
}
