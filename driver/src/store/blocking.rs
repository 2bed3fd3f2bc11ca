//! Lets async code call the store, whose methods block.

use crate::error::{Error, Result};

/// Runs `work` on a thread of its own, where it finishes even if the caller gives up.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|cause| Error::Unavailable(format!("the call did not finish: {cause}")))?
}
