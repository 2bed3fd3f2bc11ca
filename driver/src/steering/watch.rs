//! Follows the changes to a kind of object, without keeping any of the objects.

use std::{fmt::Debug, pin::pin, time::Duration};

use kube::{
    Api, Resource,
    api::{WatchEvent, WatchParams},
};
use serde::de::DeserializeOwned;
use tonic::codegen::tokio_stream::StreamExt;

const RETRY: Duration = Duration::from_secs(3);
/// A watch from this version begins with every object that exists.
const FROM_THE_START: &str = "0";

/// Calls `seen` with every object, and again whenever it changes or is deleted. This never returns.
pub async fn watch<K>(api: Api<K>, params: WatchParams, seen: impl Fn(K))
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let mut version = FROM_THE_START.to_owned();
    loop {
        let from = std::mem::replace(&mut version, FROM_THE_START.into());
        if let Ok(events) = api.watch(&params, &from).await {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                match event {
                    Ok(WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object)) => {
                        seen(object);
                    }
                    // Only a bookmark says that all objects up to its version have been seen.
                    Ok(WatchEvent::Bookmark(bookmark)) => version = bookmark.metadata.resource_version,
                    Ok(WatchEvent::Error(_)) | Err(_) => {
                        version = FROM_THE_START.into();
                        break;
                    }
                }
            }
        }
        tokio::time::sleep(RETRY).await;
    }
}
