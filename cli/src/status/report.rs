//! The report that is shown. Scripts rely on its JSON, so fields are only ever added.

use homelab_api::summary::{Backup, State};
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// Whether there are no problems, and nothing needs attention.
    pub healthy: bool,
    pub summary: String,
    /// What is wrong beyond any one object.
    pub problems: Vec<String>,
    /// What could not be found out.
    pub notes: Vec<String>,
    pub environments: Vec<Node>,
    /// The namespaces with objects that belong to no Environment.
    pub other: Vec<Node>,
    pub pools: Vec<Pool>,
}

impl Report {
    pub fn unavailable(error: &anyhow::Error) -> Self {
        Self { summary: "The cluster cannot be read".into(), problems: vec![format!("{error:#}")], ..Self::default() }
    }
}

/// An object, or a namespace that groups some.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Node {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// The object's state. A namespace has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// What it provides, such as a host name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<RootCause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RootCause {
    /// Where the trouble starts, if that is in another object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub used_bytes: u64,
    pub capacity_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub node: String,
    pub path: String,
    pub up: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    pub trash_bytes: u64,
    /// Whether the pool can be used. Unlike `up`, this is not Ready for one that is read-only.
    pub state: State,
}
