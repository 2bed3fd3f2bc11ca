//! What the driver remembers about one directory or image.

use serde::{Deserialize, Serialize};

use crate::{
    model::{Claim, Key, Layout, Limit, PoolPath, Source, VolumeId},
    sys::Identity,
};

/// Keeps a record small however often its data is adopted.
const FORMER_KEPT: usize = 8;

/// There is one record per path, not per id, so adoption is a single atomic write and two ids can never both
/// own the data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub path: PoolPath,
    pub claim: Option<Claim>,
    #[serde(default)]
    pub layout: Layout,
    pub origin: Origin,
    /// The directory or image that `origin` speaks of.
    pub directory: Identity,
    /// `None` once DeleteVolume has let go of the data.
    pub holder: Option<Holder>,
    /// It was moved here out of the way of a restore or a clone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub aside: bool,
    /// Holders that lost the data to adoption. A late retry of theirs must not take it back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<Former>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Created,
    Found,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub id: VolumeId,
    /// The name of the CreateVolume request.
    pub request: String,
    pub capacity: u64,
    pub retain: bool,
    pub reuse: bool,
    #[serde(default)]
    pub limit: Limit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Where the data went that was in the way of `source`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub displaced: Option<PoolPath>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Former {
    pub id: VolumeId,
    pub request: String,
}

impl Record {
    pub fn key(&self) -> Key {
        Key::of(&self.path)
    }

    /// Whether the directory now at the path is provably one that the driver made.
    pub fn made(&self, directory: Identity) -> bool {
        self.origin == Origin::Created && self.directory == directory
    }

    pub fn requests(&self) -> impl Iterator<Item = &String> {
        self.holder.iter().map(|holder| &holder.request).chain(self.former.iter().map(|former| &former.request))
    }

    /// The `former` list of the record that replaces this one, newest first.
    pub fn former_holders(&self) -> Vec<Former> {
        let last = self.holder.iter().map(|holder| Former { id: holder.id, request: holder.request.clone() });
        last.chain(self.former.iter().cloned()).take(FORMER_KEPT).collect()
    }
}
