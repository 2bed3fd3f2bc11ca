//! What volumes, snapshots and the entries of the trash have in common.

use std::path::Path;

use homelab_api::driver::{SnapshotRow, TrashRow, VolumeRow};
use serde::de::DeserializeOwned;

use crate::terminal::size;

pub trait Entry: DeserializeOwned {
    const NOUN: &str;
    /// The driver's command that lists these.
    const COMMAND: &[&str];
    /// The plugin's command that lists these.
    const LISTING: &str;
    /// What to tell a user whose name matches several on one node.
    const TO_NARROW: &str = "name one by its id, or add --all";

    fn is_id(_text: &str) -> bool {
        false
    }

    fn id(&self) -> Option<&str> {
        None
    }

    fn path(&self) -> Option<&Path> {
        None
    }

    fn claim(&self) -> Option<&str>;

    fn problem(&self) -> Option<&str>;

    /// A line by which the user can recognise it.
    fn describe(&self) -> String;
}

impl Entry for VolumeRow {
    const NOUN: &str = "volume";
    const COMMAND: &[&str] = &["volumes", "--json"];
    const LISTING: &str = "volumes";
    const TO_NARROW: &str = "name one by its path";

    fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn claim(&self) -> Option<&str> {
        self.claim.as_deref()
    }

    fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    fn describe(&self) -> String {
        let path = self.path().map(|path| path.display().to_string());
        join([path, self.claim.clone(), Some(self.state.to_string()), self.used.map(size)])
    }
}

impl Entry for TrashRow {
    const NOUN: &str = "deleted volume";
    const COMMAND: &[&str] = &["trash", "list", "--json"];
    const LISTING: &str = "trash list";

    fn is_id(text: &str) -> bool {
        text.split_once('-').is_some_and(|(time, nonce)| time.parse::<u64>().is_ok() && is_hex(nonce, 8))
    }

    fn id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn claim(&self) -> Option<&str> {
        self.claim.as_deref()
    }

    fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    fn describe(&self) -> String {
        let deleted = self.deleted.as_ref().map(|time| format!("deleted {time}"));
        join([Some(self.id.clone()), self.claim.clone(), deleted, self.used.map(size)])
    }
}

impl Entry for SnapshotRow {
    const NOUN: &str = "snapshot";
    const COMMAND: &[&str] = &["snapshots", "list", "--json"];
    const LISTING: &str = "snapshots list";

    fn is_id(text: &str) -> bool {
        text.strip_prefix("snap-").is_some_and(|hash| is_hex(hash, 32))
    }

    fn id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn claim(&self) -> Option<&str> {
        self.claim.as_deref()
    }

    fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    fn describe(&self) -> String {
        let taken = self.created.as_ref().map(|time| format!("taken {time}"));
        join([Some(self.id.clone()), self.claim.clone(), taken, self.used.map(size)])
    }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn join(parts: [Option<String>; 4]) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
