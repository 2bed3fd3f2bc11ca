//! How the cluster notes that the keyring came back without some of its entries.

use std::fmt;

/// The Secret with the token of the keyring's server, as the chart names it. It is also the cluster's own memory of the
/// keyring.
pub const TOKEN_SECRET: &str = "homelab-keyring";
/// The annotation of that Secret which notes a loss. It stays until an import or a person removes it.
pub const LOSS: &str = "homelab.mortenolsen.pro/loss";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It is a new keyring, or one that was emptied.
    Replaced,
    /// It is an earlier or incomplete copy, or another keyring, so even the entries that it has may be outdated.
    Older,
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

    /// The two commands that end the loss, if it is noted on this Secret.
    pub fn cure(self, namespace: &str, secret: &str) -> String {
        let overwrite = if self == Self::Older { " --overwrite" } else { "" };
        format!(
            "If you have an export, run kubectl homelab keyring import --file FILE{overwrite}. To go on without: \
             kubectl -n {namespace} annotate secret {secret} {LOSS}-"
        )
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
