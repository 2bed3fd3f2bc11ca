//! The report as two tables: the data, and below it the pools.

use std::cmp::Reverse;

use anyhow::Result;

use super::report::{Item, Pool, Report, State};
use crate::{
    cluster::Located,
    terminal::{Table, size},
};

pub fn render(report: &Report, wide: bool) -> Result<String> {
    let mut tables = Vec::new();
    if !report.items.is_empty() {
        tables.push(data(&report.items, wide).render()?);
    }
    if !report.pools.is_empty() {
        tables.push(pools(&report.pools, wide).render()?);
    }
    Ok(tables.join("\n"))
}

fn data(items: &[Located<Item>], wide: bool) -> Table {
    let mut table = Table::new(&["CLAIM", "STATE", "USED", "SIZE", "NODE"], &["LAYOUT", "PATH-OR-ID"], wide);
    let lines = if wide { items.iter().map(|item| (item.clone(), 1)).collect() } else { gather(items) };
    for (Located { node, row }, count) in lines {
        let state = match row.state {
            State::Snapshot => "snapshot".into(),
            State::Trash => "trash".into(),
            State::Volume(state) => state.to_string(),
        };
        let state = if count > 1 { format!("{state}({count})") } else { state };
        let name = row.path.map(|path| path.display().to_string()).or(row.id);
        table.row([row.claim, Some(state), row.used.map(size), row.capacity.map(size), Some(node), row.layout, name]);
    }
    table
}

/// Gives a claim's snapshots on a node one line, and its trash another, so that nightly ones do not fill the screen.
fn gather(items: &[Located<Item>]) -> Vec<(Located<Item>, usize)> {
    let mut lines: Vec<(Located<Item>, usize)> = Vec::new();
    for item in items {
        let belongs = |line: &Located<Item>| {
            !matches!(item.row.state, State::Volume(_))
                && (&line.node, &line.row.claim, &line.row.state) == (&item.node, &item.row.claim, &item.row.state)
        };
        match lines.iter_mut().find(|(line, _)| belongs(line)) {
            Some((line, count)) => {
                line.row.used = line.row.used.into_iter().chain(item.row.used).reduce(u64::saturating_add);
                line.row.capacity = None;
                *count += 1;
            }
            None => lines.push((item.clone(), 1)),
        }
    }
    lines.sort_by_key(|(line, _)| Reverse(line.row.used));
    lines
}

fn pools(pools: &[Located<Pool>], wide: bool) -> Table {
    let headings = ["NODE", "POOL", "SIZE", "FREE", "CLAIMED", "KEPT", "ASIDE", "SNAPSHOTS", "TRASH"];
    let mut table = Table::new(&headings, &["RESERVE", "ID"], wide);
    for Located { node, row: Pool { disk, used } } in pools {
        let used = used.map_or([None; 5], |it| [it.claimed, it.kept, it.aside, it.snapshots, it.trash].map(Some));
        let sizes = [disk.size, disk.available].into_iter().chain(used).chain([disk.reserve]).map(|it| it.map(size));
        let names = [Some(node.clone()), Some(disk.path.display().to_string())];
        table.row(names.into_iter().chain(sizes).chain([disk.id.clone()]));
    }
    table
}

#[cfg(test)]
mod tests {
    use homelab_api::driver::{PoolRow, VolumeRow, VolumeState};

    use super::*;
    use crate::{cluster::Answers, names::Scope};

    #[test]
    fn the_largest_comes_first_and_the_pool_counts_every_namespace() {
        let item = |claim: &str, state, gibibytes: u64| {
            let (claim, used, pool) = (Some(claim.into()), Some(gibibytes << 30), Some("/pool".into()));
            Located { node: "n1".into(), row: Item { state, claim, used, pool, ..VolumeRow::default().into() } }
        };
        let items = vec![
            item("a/x", State::Volume(VolumeState::Mounted), 5),
            item("a/x", State::Volume(VolumeState::Aside), 1),
            item("b/y", State::Volume(VolumeState::Unclaimed), 9),
            item("a/x", State::Snapshot, 3),
            item("a/x", State::Snapshot, 4),
            item("a/z", State::Trash, 2),
        ];
        let pool = PoolRow { path: "/pool".into(), size: Some(1 << 40), available: Some(0), ..PoolRow::default() };
        let answers = Answers { items, unanswered: Vec::new() };
        let report = Report::new(answers, [("n1", &pool)].into_iter(), &Scope::Namespace("a".into()));
        let expected = "\
CLAIM   STATE         USED   SIZE   NODE
a/x     snapshot(2)   7Gi    -      n1
a/x     mounted       5Gi    -      n1
a/z     trash         2Gi    -      n1
a/x     aside         1Gi    -      n1

NODE   POOL    SIZE   FREE   CLAIMED   KEPT   ASIDE   SNAPSHOTS   TRASH
n1     /pool   1Ti    0      5Gi       9Gi    1Gi     7Gi         2Gi
";
        assert_eq!(render(&report, false).unwrap(), expected);
        assert_eq!((report.elsewhere, report.needs_attention()), (Some(9 << 30), false));
    }
}
