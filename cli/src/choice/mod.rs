//! Which data a name means, given what the nodes said.
//!
//! The plugin never guesses. If data on several nodes matches, or a node that may hold a match did not answer, the
//! user is asked for `--node`.

mod entry;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt, path::PathBuf, str::FromStr};

use anyhow::{Result, bail};
pub use entry::Entry;

use crate::{
    cluster::{Answers, Located},
    exit::Usage,
    names::{FullName, Name, Scope},
    session::OnNode,
};

/// The argument that names a volume.
#[derive(Clone, Debug)]
pub enum ClaimOrPath {
    Claim(Name),
    Path(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    Id(String),
    Claim(FullName),
    Path(PathBuf),
}

impl FromStr for ClaimOrPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.starts_with('/') { Ok(Self::Path(text.into())) } else { text.parse().map(Self::Claim) }
    }
}

impl ClaimOrPath {
    pub fn resolve(&self, scope: &Scope) -> Result<Wanted, Usage> {
        match self {
            Self::Claim(name) => name.resolve(scope).map(Wanted::Claim),
            Self::Path(path) => Ok(Wanted::Path(path.clone())),
        }
    }
}

impl Wanted {
    /// A bare name that looks like an id is one. A claim of such a name is written with its namespace.
    pub fn id_or_claim<T: Entry>(name: &Name, scope: &Scope) -> Result<Self, Usage> {
        match name.namespace {
            None if T::is_id(&name.name) => Ok(Self::Id(name.name.clone())),
            _ => name.resolve(scope).map(Self::Claim),
        }
    }

    pub fn matches(&self, entry: &impl Entry) -> bool {
        match self {
            Self::Id(id) => entry.id() == Some(id),
            Self::Claim(claim) => entry.claim() == Some(&claim.to_string()),
            Self::Path(path) => entry.path() == Some(path),
        }
    }

    /// The matches, in their node's order. There is at least one, and all are on one node.
    pub fn all<T: Entry>(&self, answers: Answers<T>, only: &OnNode) -> Result<Vec<Located<T>>> {
        let found: Vec<_> = answers.items.into_iter().filter(|item| self.matches(&item.row)).collect();
        let nodes = distinct(found.iter().map(|item| &item.node));
        let silent = distinct(answers.unanswered.iter().map(|absent| &absent.node)).join(", ");
        let (noun, listing) = (T::NOUN, T::LISTING);
        // An id belongs to one entry, so a silent node cannot have a better match.
        let is_certain = silent.is_empty() || only.node.is_some() || matches!(self, Self::Id(_));
        match nodes[..] {
            [] if silent.is_empty() => bail!("there is no {noun} {self}; see kubectl homelab {listing} -A"),
            [] => bail!("no {noun} {self} was found, but there may be one on {silent}"),
            [_] if is_certain => Ok(found),
            [node] => bail!("{node} has a {noun} {self}, but so may {silent}. To use this one, add --node {node}"),
            _ => bail!("there is a {noun} {self} on each of {}; choose one with --node", nodes.join(", ")),
        }
    }

    /// The last match, which in the driver's listings of the trash and of snapshots is the newest.
    pub fn newest<T: Entry>(&self, answers: Answers<T>, only: &OnNode) -> Result<Located<T>> {
        let Some(newest) = self.all(answers, only)?.pop() else { bail!("there is no {} {self}", T::NOUN) };
        Ok(newest)
    }

    pub fn one<T: Entry>(&self, answers: Answers<T>, only: &OnNode) -> Result<Located<T>> {
        match <[_; 1]>::try_from(self.all(answers, only)?) {
            Ok([one]) => Ok(one),
            Err(several) => bail!("more than one {} {self} was found; {}:\n{}", T::NOUN, T::TO_NARROW, list(&several)),
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "with the id {id}"),
            Self::Claim(claim) => write!(f, "of {claim}"),
            Self::Path(path) => write!(f, "at {}", path.display()),
        }
    }
}

/// An indented line for each entry, for a question or a message.
pub fn list<T: Entry>(entries: &[Located<T>]) -> String {
    entries.iter().map(|it| format!("  {}: {}", it.node, it.row.describe())).collect::<Vec<_>>().join("\n")
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    names.map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect()
}
