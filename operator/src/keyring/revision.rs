//! Tells a keyring that has lost entries from the one that the cluster knows.

use std::fmt;

use crate::runtime::secret::token;

/// Which keyring this is, and how many changes it has had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub id: String,
    pub changes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It is a new keyring, or one that was emptied.
    Replaced,
    /// It is an earlier or incomplete copy, or another keyring, so even the entries that it has may be outdated.
    Older,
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

impl Loss {
    /// How the loss is stored.
    pub fn word(self) -> &'static str {
        match self {
            Self::Replaced => "replaced",
            Self::Older => "older",
        }
    }

    /// An unknown word counts as the graver loss.
    pub fn parse(word: &str) -> Self {
        if word == Self::Replaced.word() { Self::Replaced } else { Self::Older }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Replaced => "came back without its entries",
            Self::Older => "came back as an older or incomplete copy",
        })
    }
}
