//! How the command line names an entry of the trash, or a snapshot.

use std::{fmt::Display, str::FromStr};

use crate::model::Claim;

/// One thing by its id, or those of a claim.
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
