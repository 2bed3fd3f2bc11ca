//! Tells a keyring that has lost entries from the one that the cluster knows.

use std::fmt;

use homelab_api::keyring::Loss;

use crate::runtime::secret::token;

/// Which keyring this is, and how many changes it has had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub id: String,
    pub changes: u64,
}

impl Revision {
    /// The revision of a keyring whose past is unknown. Its entries count as changes, so that only an empty one has
    /// none.
    pub fn anew(entries: usize) -> Self {
        Self { id: token(), changes: entries as u64 }
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (id, changes) = text.split_once('/')?;
        Some(Self { id: id.into(), changes: changes.parse().ok()? })
    }

    pub fn loss_since(&self, former: &Self) -> Option<Loss> {
        match self.id == former.id {
            true => (self.changes < former.changes).then_some(Loss::Older),
            false => Some(if self.changes == 0 { Loss::Replaced } else { Loss::Older }),
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.id, self.changes)
    }
}
