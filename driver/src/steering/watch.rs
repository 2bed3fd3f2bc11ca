//! Follows the changes to a kind of object, without keeping any of the objects.

use std::{fmt::Debug, pin::pin, time::Duration};

use kube::{
    Api, Resource,
    api::{ListParams, WatchEvent, WatchParams},
};
use serde::de::DeserializeOwned;
use tonic::codegen::tokio_stream::StreamExt;

use super::cluster::PAGE;

const RETRY: Duration = Duration::from_secs(3);

/// Calls `seen` with every object that has these labels, and again whenever it changes or is deleted. This never
/// returns.
pub async fn watch<K>(api: Api<K>, labels: Option<String>, seen: impl Fn(K))
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let mut last_problem = None;
    loop {
        let problem = follow(&api, &labels, &seen).await.err().map(|error| error.to_string());
        if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!("cannot watch {}: {problem}", api.resource_url());
        }
        last_problem = problem;
        tokio::time::sleep(RETRY).await;
    }
}

/// Lists the objects, and watches from there until that version is too old. A watch could send the existing objects
/// itself, but not on every cluster's database.
async fn follow<K>(api: &Api<K>, labels: &Option<String>, seen: &impl Fn(K)) -> kube::Result<()>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let mut params = ListParams { label_selector: labels.clone(), ..ListParams::default().limit(PAGE) };
    let mut version = loop {
        let page = api.list(&params).await?;
        page.items.into_iter().for_each(seen);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break page.metadata.resource_version.unwrap_or_default();
        }
    };
    let params = WatchParams { label_selector: labels.clone(), ..WatchParams::default() };
    loop {
        let from = version.clone();
        let mut events = pin!(api.watch(&params, &from).await?);
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => {
                    version = object.meta().resource_version.clone().unwrap_or(version);
                    seen(object);
                }
                WatchEvent::Bookmark(bookmark) => version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) if status.code == 410 => return Ok(()),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            }
        }
        tokio::time::sleep(RETRY / 10).await;
    }
}
