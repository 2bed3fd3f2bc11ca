//! `homelab-csi volumes`.

use std::{collections::HashSet, path::PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::{in_cluster, report};
use crate::{
    backend,
    cli::VolumesArgs,
    error,
    model::{Layout, VolumeId},
    store::{Record, Visitor},
    sys::{self, MountTable},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Mounted,
    Claimed,
    Unclaimed,
    /// It was given to a claim and is not mounted. Only the cluster knows whether that claim still exists.
    Unknown,
    /// The driver has never given it to a claim.
    Unrecorded,
    Aside,
    Waiting,
    Missing,
    #[default]
    Damaged,
}

#[derive(Default, Serialize)]
struct Row {
    claim: Option<String>,
    state: State,
    layout: Option<Layout>,
    capacity: Option<u64>,
    used: Option<u64>,
    path: Option<PathBuf>,
    id: Option<VolumeId>,
    problem: Option<String>,
}

pub fn run(args: &VolumesArgs) -> Result<()> {
    let pools = args.pools.open()?;
    let records = pools.iter().map(Visitor::records).collect::<error::Result<Vec<_>>>()?;
    // After the records, so that a volume which is made meanwhile is not taken for an unclaimed one.
    let claimed = in_cluster(&args.driver_name, async |cluster| Ok(cluster.claimed().await?));
    let (mounts, mut rows) = (MountTable::read()?, Vec::new());
    for (pool, records) in pools.iter().zip(records) {
        for record in records {
            rows.extend(match record {
                Ok(record) => row(pool, &record, &mounts, claimed.as_ref().ok()),
                Err(error) => Some(Row { problem: Some(error.to_string()), ..Row::default() }),
            });
        }
        for (claim, path) in pool.unrecorded()? {
            rows.extend(pool.entry(&path).ok().flatten().map(|data| Row {
                claim: Some(claim.to_string()),
                state: State::Unrecorded,
                layout: backend::layout_of(&data).ok(),
                used: sys::disk_usage(&data).ok(),
                path: Some(data.path().into()),
                ..Row::default()
            }));
        }
        rows.extend(pool.inbox().list()?.into_iter().map(|(data, arrival)| Row {
            claim: arrival.as_ref().ok().map(|arrival| arrival.claim.to_string()),
            state: if arrival.is_ok() { State::Waiting } else { State::Damaged },
            layout: arrival.as_ref().ok().map(|arrival| arrival.layout),
            used: sys::disk_usage(&data).ok(),
            path: Some(data.path().into()),
            problem: arrival.err().map(|error| error.to_string()),
            ..Row::default()
        }));
    }
    rows.sort_by(|one, other| (&one.claim, &one.path).cmp(&(&other.claim, &other.path)));
    report::list(&rows, args.json)?;
    if let Some(why) = claimed.err().filter(|_| rows.iter().any(|row| row.state == State::Unknown)) {
        eprintln!("unknown: not mounted here, and only the cluster knows whether the claim still exists, but {why:#}");
    }
    Ok(())
}

/// `None` for kept data that has been removed, of which only the record is left.
fn row(pool: &Visitor, record: &Record, mounts: &MountTable, claimed: Option<&HashSet<VolumeId>>) -> Option<Row> {
    let id = record.holder.as_ref().map(|holder| holder.id);
    let examine = || -> error::Result<_> {
        let Some(data) = pool.entry(&record.path)? else { return Ok((State::Missing, None)) };
        let state = match (id, claimed) {
            _ if backend::user_of(&data, mounts)?.is_some() => State::Mounted,
            _ if record.aside => State::Aside,
            (Some(_), None) => State::Unknown,
            (Some(id), Some(claimed)) if claimed.contains(&id) => State::Claimed,
            _ => State::Unclaimed,
        };
        Ok((state, Some(sys::disk_usage(&data)?)))
    };
    let examined = examine();
    let (state, used) = examined.as_ref().copied().unwrap_or_default();
    (state != State::Missing || id.is_some()).then(|| Row {
        claim: record.claim.as_ref().map(ToString::to_string),
        state,
        layout: Some(record.layout),
        capacity: record.holder.as_ref().map(|holder| holder.capacity),
        used,
        path: Some(pool.root.path().join(&record.path)),
        id,
        problem: examined.err().map(|error| error.to_string()),
    })
}

impl report::Row for Row {
    const HEADINGS: &[&str] = &["CLAIM", "STATE", "LAYOUT", "SIZE", "USED", "PATH"];

    fn cells(&self) -> Vec<Option<String>> {
        vec![
            self.claim.clone(),
            Some(format!("{:?}", self.state).to_lowercase()),
            report::layout(self.layout),
            report::size(self.capacity),
            report::size(self.used),
            self.path.as_ref().map(|path| path.display().to_string()),
        ]
    }

    fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
