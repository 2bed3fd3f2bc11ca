//! Everything that takes up space, and each pool's totals. This is also what `-o json` prints.

use std::{cmp::Reverse, path::PathBuf};

use homelab_api::driver::{PoolRow, SnapshotRow, TrashRow, VolumeRow, VolumeState};
use serde::Serialize;

use crate::{
    cluster::{Absent, Answers, Located},
    names::Scope,
};

#[derive(Debug, Serialize)]
pub struct Report {
    /// The data of the selected namespaces, largest first.
    pub items: Vec<Located<Item>>,
    pub pools: Vec<Located<Pool>>,
    pub unanswered: Vec<Absent>,
    /// The size of the data that was not selected, if there is any.
    #[serde(skip)]
    pub elsewhere: Option<u64>,
}

/// A volume, a snapshot or an entry of the trash.
#[derive(Clone, Debug, Serialize)]
pub struct Item {
    pub claim: Option<String>,
    pub state: State,
    pub used: Option<u64>,
    pub capacity: Option<u64>,
    pub layout: Option<String>,
    pub id: Option<String>,
    /// Where a volume is. Snapshots and the trash are named by their ids instead.
    pub path: Option<PathBuf>,
    pub pool: Option<PathBuf>,
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Snapshot,
    Trash,
    #[serde(untagged)]
    Volume(VolumeState),
}

#[derive(Debug, Serialize)]
pub struct Pool {
    #[serde(flatten)]
    pub disk: PoolRow,
    /// This is missing if the pool or its node gave no answer.
    pub used: Option<Totals>,
}

/// What a pool's data takes in all namespaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub claimed: u64,
    pub kept: u64,
    pub aside: u64,
    pub snapshots: u64,
    pub trash: u64,
}

impl Report {
    pub fn new<'a>(answers: Answers<Item>, pools: impl Iterator<Item = (&'a str, &'a PoolRow)>, scope: &Scope) -> Self {
        let pools = pools.map(|(node, disk)| {
            let on_node = || answers.items.iter().filter(move |item| item.node == node).map(|item| &item.row);
            let is_silent = on_node().next().is_none() && answers.unanswered.iter().any(|absent| absent.node == node);
            let totals = Totals::of(on_node().filter(|item| item.pool.as_ref() == Some(&disk.path)));
            let used = (!is_silent && disk.problem.is_none()).then_some(totals);
            Located { node: node.into(), row: Pool { disk: disk.clone(), used } }
        });
        let pools = pools.collect();
        let (mut items, others): (Vec<_>, Vec<_>) =
            answers.items.into_iter().partition(|item| scope.includes(item.row.claim.as_deref()));
        items.sort_by_key(|item| Reverse(item.row.used));
        let elsewhere = others.iter().map(|item| item.row.used.unwrap_or(0)).reduce(u64::saturating_add);
        Self { items, pools, unanswered: answers.unanswered, elsewhere }
    }

    pub fn needs_attention(&self) -> bool {
        let is_bad = |item: &Item| {
            item.problem.is_some() || matches!(item.state, State::Volume(VolumeState::Missing | VolumeState::Damaged))
        };
        !self.unanswered.is_empty() || self.items.iter().any(|item| is_bad(&item.row))
    }
}

impl Totals {
    fn of<'a>(items: impl Iterator<Item = &'a Item>) -> Self {
        let mut totals = Self::default();
        for item in items {
            let total = match &item.state {
                State::Snapshot => &mut totals.snapshots,
                State::Trash | State::Volume(VolumeState::Unremoved) => &mut totals.trash,
                State::Volume(VolumeState::Aside) => &mut totals.aside,
                // Data that may have a claim must not look as if it could go.
                State::Volume(VolumeState::Mounted | VolumeState::Claimed | VolumeState::Unknown) => {
                    &mut totals.claimed
                }
                State::Volume(_) => &mut totals.kept,
            };
            *total = total.saturating_add(item.used.unwrap_or(0));
        }
        totals
    }
}

impl From<VolumeRow> for Item {
    fn from(VolumeRow { claim, state, used, capacity, layout, id, path, pool, problem, .. }: VolumeRow) -> Self {
        Self { claim, state: State::Volume(state), used, capacity, layout, id, path, pool, problem }
    }
}

impl From<SnapshotRow> for Item {
    fn from(SnapshotRow { claim, used, capacity, layout, id, pool, problem, .. }: SnapshotRow) -> Self {
        Self { claim, state: State::Snapshot, used, capacity, layout, id: Some(id), path: None, pool, problem }
    }
}

impl From<TrashRow> for Item {
    fn from(TrashRow { claim, used, capacity, layout, id, pool, problem, .. }: TrashRow) -> Self {
        Self { claim, state: State::Trash, used, capacity, layout, id: Some(id), path: None, pool, problem }
    }
}
