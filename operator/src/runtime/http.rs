//! The client for calls inside the cluster.

use std::{sync::LazyLock, time::Duration};

use reqwest::redirect::Policy;

use super::root_cause;

/// A token must reach its server and nobody else, so there is no proxy and no redirect.
pub fn client() -> Result<&'static reqwest::Client, String> {
    static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
        let builder = reqwest::Client::builder().no_proxy().redirect(Policy::none());
        builder.connect_timeout(Duration::from_secs(2)).timeout(Duration::from_secs(15)).build()
    });
    CLIENT.as_ref().map_err(|error| root_cause(error))
}
