//! How the command line names an entry of the trash, a snapshot, or data in a pool.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    str::FromStr,
};

use crate::model::Claim;

/// Selects one entry by its id, or all entries of a claim.
#[derive(Clone, Debug)]
pub enum Selector<Id> {
    Id(Id),
    Claim(Claim),
}

impl<Id: FromStr> FromStr for Selector<Id> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('/') {
            return text.parse().map(Self::Claim).map_err(|error| error.to_string());
        }
        text.parse().map(Self::Id).map_err(|_| "expected NAMESPACE/NAME, or an id as it is listed".into())
    }
}

impl<Id: Display> Display for Selector<Id> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Id(id) => write!(f, "with the id {id}"),
            Self::Claim(claim) => write!(f, "of {claim}"),
        }
    }
}

impl<Id: PartialEq> Selector<Id> {
    pub fn matches(&self, id: Id, claim: Option<&Claim>) -> bool {
        match self {
            Self::Id(wanted) => *wanted == id,
            Self::Claim(wanted) => Some(wanted) == claim,
        }
    }
}

/// The data at an absolute path, or the data of a claim.
#[derive(Clone, Debug)]
pub enum DataSelector {
    Path(PathBuf),
    Claim(Claim),
}

impl FromStr for DataSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with('/') {
            return Ok(Self::Path(text.into()));
        }
        text.parse().map(Self::Claim).map_err(|_| "expected NAMESPACE/NAME, or an absolute path as it is listed".into())
    }
}

impl Display for DataSelector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Path(path) => write!(f, "at {}", path.display()),
            Self::Claim(claim) => write!(f, "of {claim}"),
        }
    }
}

impl DataSelector {
    pub fn matches(&self, path: &Path, claim: Option<&Claim>) -> bool {
        match self {
            Self::Path(wanted) => wanted == path,
            Self::Claim(wanted) => Some(wanted) == claim,
        }
    }
}
