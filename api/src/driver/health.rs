//! What a driver has just seen of its pools and of each volume's data, and what that means for a PersistentVolume.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolHealth {
    pub path: PathBuf,
    /// The id of the pool that belongs at this path, even while its disk is away.
    pub id: Option<String>,
    pub fault: Option<Fault>,
    /// Whether every record was read. If not, a volume that is not listed may still be in the pool.
    pub complete: bool,
    /// The volumes, by the handle that holds their data now.
    pub volumes: BTreeMap<String, VolumeHealth>,
    /// The records that cannot be read, by their keys. A handle starts with the key of its record.
    pub damaged: BTreeMap<String, Fault>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeHealth {
    /// The claim, as `NAMESPACE/NAME`.
    pub claim: Option<String>,
    pub path: PathBuf,
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    pub kind: FaultKind,
    /// The cause, for people.
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FaultKind {
    /// The pool is not at its path: its disk is not mounted, or was erased or replaced.
    Away,
    /// The pool did not answer in time.
    Hung,
    /// The pool's filesystem takes no writes.
    ReadOnly,
    /// The pool is there, but its driver refuses to serve it, as it does with an older copy of the pool.
    Refused,
    /// The volume's directory or image is gone.
    Missing,
    /// Something else is in the place of the volume's directory or image.
    Replaced,
    /// The volume's record cannot be read.
    Damaged,
    /// Any other error, or a kind that only a newer driver knows.
    #[default]
    #[serde(other)]
    Other,
}

/// What a node's pools say of one PersistentVolume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    /// Its handle holds data, and the data is there.
    Seen,
    /// The driver has not got as far as this volume.
    Unchecked,
    /// Its handle holds no data on this node.
    NotHeld,
    Pool(&'a PoolHealth, &'a Fault),
    Volume(&'a Fault),
}

impl PoolHealth {
    /// Adds what the pool's report in the cluster says. A pool that is in its place, and yet is reported as away and
    /// with problems, is one that the driver refuses to serve.
    pub fn add_report(&mut self, is_away: bool, problems: &[String]) {
        if self.fault.is_none() && is_away && !problems.is_empty() {
            self.fault = Some(Fault::new(FaultKind::Refused, problems.join(". ")));
        }
    }
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }
}

impl<'a> Verdict<'a> {
    /// Judges a volume by its handle. The path only says which pool to blame, because a newer claim may have taken
    /// over the data that is there.
    pub fn of(pools: &'a [PoolHealth], handle: &str, path: &Path) -> Self {
        let of_pool = |pool: &'a PoolHealth| pool.fault.as_ref().map(|fault| Self::Pool(pool, fault));
        if let Some((pool, volume)) = pools.iter().find_map(|pool| Some((pool, pool.volumes.get(handle)?))) {
            return volume.fault.as_ref().map(Self::Volume).or(of_pool(pool)).unwrap_or(Self::Seen);
        }
        let home = pools.iter().find(|pool| path.starts_with(&pool.path));
        let mut candidates = pools.iter().filter(|pool| home.is_none_or(|home| home.path == pool.path));
        let key = handle.split_once('-').map_or(handle, |(key, _)| key);
        if let Some(fault) = candidates.clone().find_map(|pool| pool.damaged.get(key)) {
            return Self::Volume(fault);
        }
        match candidates.all(|pool| pool.complete) {
            true => Self::NotHeld,
            false => home.and_then(of_pool).unwrap_or(Self::Unchecked),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_volume_is_judged_by_its_handle_and_only_its_own_pool_is_blamed() {
        let pools: Vec<PoolHealth> = from_value(json!([
            {"path": "/a", "complete": true, "damaged": {"d": {"kind": "damaged"}}, "volumes": {
                "k-new": {"path": "/a/k"}, "m-1": {"fault": {"kind": "ofANewerRelease"}},
            }},
            {"path": "/away", "fault": {"kind": "away"}},
            {"path": "/large"},
            {"path": "/ro", "complete": true, "fault": {"kind": "readOnly"}, "volumes": {"r-1": {}}},
        ]))
        .unwrap();
        let verdict = |handle, path: &str| Verdict::of(&pools, handle, path.as_ref());
        let of_pool = |index: usize| Verdict::Pool(&pools[index], pools[index].fault.as_ref().unwrap());
        assert_eq!([verdict("k-new", "/a/k"), verdict("k-old", "/a/k")], [Verdict::Seen, Verdict::NotHeld]);
        assert_eq!(verdict("m-1", "/a/m"), Verdict::Volume(&Fault::default()));
        assert_eq!(verdict("d-1", "/a/d"), Verdict::Volume(&Fault::new(FaultKind::Damaged, "")));
        assert_eq!([verdict("d-1", "/away/d"), verdict("r-1", "/ro/r")], [of_pool(1), of_pool(3)]);
        assert_eq!([verdict("x-1", "/large/x"), verdict("x-1", "")], [Verdict::Unchecked; 2]);
        assert_eq!(verdict("x-1", "/ro/x"), Verdict::NotHeld);
    }
}
