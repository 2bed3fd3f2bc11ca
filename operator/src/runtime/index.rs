//! A search through all objects of someone else's kind, which many passes share so that each need not list them.

use std::{collections::BTreeMap, time::Instant};

use homelab_api::{ApiKind, ObjectName};
use kube::api::DynamicObject;
use tokio::sync::Mutex;

use super::{Outcome, Pass, wakers::Topic};

pub struct Index {
    kind: fn() -> ApiKind,
    keys_of: fn(&DynamicObject) -> Vec<String>,
    listing: Mutex<Option<Listing>>,
}

/// It holds only keys and names. It is made anew after any change, and once in a resync in case the watch is broken.
struct Listing {
    changes: u64,
    made: Instant,
    objects: BTreeMap<String, ObjectName>,
}

impl Index {
    pub const fn new(kind: fn() -> ApiKind, keys_of: fn(&DynamicObject) -> Vec<String>) -> Self {
        Self { kind, keys_of, listing: Mutex::const_new(None) }
    }

    /// An object that has this key. Any later change to an object of the kind causes another pass.
    pub async fn find(&self, pass: &Pass, key: &str) -> Outcome<Option<ObjectName>> {
        let kind = (self.kind)();
        pass.subscribe(Topic::Selection(kind.clone(), String::new()));
        let mut listing = self.listing.lock().await;
        let changes = pass.context.wakers.changes(&kind);
        if listing.as_ref().is_none_or(|it| it.changes != changes || it.made.elapsed() > pass.context.resync) {
            let mut objects = BTreeMap::new();
            for object in pass.list(&kind, None, "").await? {
                objects.extend((self.keys_of)(&object).into_iter().map(|key| (key, ObjectName::of(&object))));
            }
            *listing = Some(Listing { changes, made: Instant::now(), objects });
        }
        Ok(listing.as_ref().and_then(|it| it.objects.get(key).cloned()))
    }
}
