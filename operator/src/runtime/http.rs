//! The client for calls inside the cluster.

use std::{sync::LazyLock, time::Duration};

use reqwest::redirect::Policy;

use super::root_cause;

/// The shared HTTP client. It uses no proxy and follows no redirect, because a token must reach its server and nobody
/// else.
pub fn client() -> Result<&'static reqwest::Client, String> {
    static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
        let builder = reqwest::Client::builder().no_proxy().redirect(Policy::none());
        builder.connect_timeout(Duration::from_secs(2)).timeout(Duration::from_secs(15)).build()
    });
    CLIENT.as_ref().map_err(|error| root_cause(error))
}
