//! Ids: `<key>-<nonce>` for volumes, `snap-<hash>` for snapshots and `<time>-<nonce>` in the trash.

use std::{
    fmt,
    path::Path,
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::PoolPath;

/// The hash of a volume's path in its pool. It names the record, so an id leads to its record even when
/// that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Uuid);

impl Key {
    pub fn of(path: &PoolPath) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_URL, path.as_str().as_bytes()))
    }

    /// Whether `path` ends in this volume's path, wherever its pool may be.
    pub fn ends(self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        let mut endings = path.match_indices('/').map(|(slash, _)| path[slash + 1..].to_owned());
        endings.any(|ending| PoolPath::try_from(ending).is_ok_and(|ending| Self::of(&ending) == self))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.simple().fmt(f)
    }
}

impl FromStr for Key {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        Uuid::try_parse(text).map(Self).map_err(|_| NotAnId)
    }
}

/// Names one claim's use of a path. Adoption keeps the key and draws a new nonce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct VolumeId {
    pub key: Key,
    nonce: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("not an id of this driver")]
pub struct NotAnId;

impl VolumeId {
    pub fn fresh(key: Key) -> Self {
        Self { key, nonce: Uuid::new_v4().as_u64_pair().1 }
    }
}

impl fmt::Display for VolumeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.key, self.nonce)
    }
}

impl FromStr for VolumeId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let (key, nonce) = text.split_once('-').ok_or(NotAnId)?;
        let id = Self { key: key.parse()?, nonce: u64::from_str_radix(nonce, 16).map_err(|_| NotAnId)? };
        // The parsers above accept other spellings, and an id has only one.
        if id.to_string() == text { Ok(id) } else { Err(NotAnId) }
    }
}

impl TryFrom<String> for VolumeId {
    type Error = NotAnId;

    fn try_from(text: String) -> Result<Self, NotAnId> {
        text.parse()
    }
}

impl From<VolumeId> for String {
    fn from(id: VolumeId) -> Self {
        id.to_string()
    }
}

/// A snapshot's id is the hash of its request's name, so that a retry needs no index to find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SnapshotId(Uuid);

impl SnapshotId {
    pub fn of(request: &str) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_OID, request.as_bytes()))
    }
}

impl fmt::Display for SnapshotId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "snap-{}", self.0.simple())
    }
}

impl FromStr for SnapshotId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let id = text.strip_prefix("snap-").and_then(|hash| Uuid::try_parse(hash).ok()).map(Self);
        id.filter(|id| id.to_string() == text).ok_or(NotAnId)
    }
}

/// The id of an entry in the trash. It starts with a time that is later than that of every earlier entry, so that the
/// trash can be sorted without reading any record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TrashId {
    milliseconds: u64,
    nonce: u32,
}

impl TrashId {
    /// The end of the year 9999, after which a time has no RFC 3339 form.
    const LATEST: u64 = 253_402_300_799_000;

    pub fn fresh(milliseconds: u64) -> Self {
        Self { milliseconds: milliseconds.min(Self::LATEST), nonce: Uuid::new_v4().as_fields().0 }
    }

    pub fn time(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.milliseconds)
    }
}

impl fmt::Display for TrashId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:08x}", self.milliseconds, self.nonce)
    }
}

impl FromStr for TrashId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let (time, nonce) = text.split_once('-').ok_or(NotAnId)?;
        let parts = time.parse().ok().zip(u32::from_str_radix(nonce, 16).ok());
        let id = parts.map(|(milliseconds, nonce)| Self { milliseconds, nonce });
        id.filter(|id| id.milliseconds <= Self::LATEST && id.to_string() == text).ok_or(NotAnId)
    }
}

/// What a volume is filled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Source {
    Snapshot(SnapshotId),
    Volume(VolumeId),
}

impl TryFrom<String> for Source {
    type Error = NotAnId;

    fn try_from(text: String) -> Result<Self, NotAnId> {
        text.parse().map(Self::Snapshot).or_else(|_| text.parse().map(Self::Volume))
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        match source {
            Source::Snapshot(id) => id.to_string(),
            Source::Volume(id) => id.to_string(),
        }
    }
}
