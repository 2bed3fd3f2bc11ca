//! `homelab-csi pools`: the size and the free space of each pool.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use homelab_api::driver::PoolRow;

use super::{args::PoolsArgs, faults, output};
use crate::{space::Policy, store::health::HUNG, sys::Dir};

/// How long the pools have to answer. It allows for a disk that has to spin up, and is less than the plugin waits.
const PATIENCE: Duration = Duration::from_secs(10);

/// Unlike the other commands, this succeeds when a pool's disk is away or hung, and says so in that pool's row.
pub fn run(args: &PoolsArgs) -> Result<()> {
    let mut asked: Vec<(PathBuf, mpsc::Receiver<Result<PoolRow>>)> = Vec::new();
    for path in &args.pools.pools {
        let path = std::path::absolute(path)?;
        if asked.iter().all(|(other, _)| *other != path) {
            let ((reply, answer), notes) = (mpsc::channel(), args.pools.notes()?);
            asked.push((path.clone(), answer));
            thread::Builder::new().spawn(move || drop(reply.send(measure(notes.as_ref(), &path))))?;
        }
    }
    let (deadline, notes, mut rows) = (Instant::now() + PATIENCE, args.pools.notes()?, Vec::new());
    for (path, answer) in asked {
        let problem = |why| PoolRow { problem: Some(why), ..PoolRow::default() };
        let figures = match answer.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(figures) => PoolRow {
                faults: if args.check { faults::all(notes.as_ref(), &path) } else { Vec::new() },
                ..figures.unwrap_or_else(|error| problem(error.to_string()))
            },
            Err(_) => problem(format!("{HUNG}. Run dmesg on the node, and check the disk or the server behind it")),
        };
        rows.push(PoolRow { path, ..figures });
    }
    output::list(&rows, args.json)
}

fn measure(notes: Option<&Dir>, path: &Path) -> Result<PoolRow> {
    if let Some((id, problem)) = faults::absence(notes, path)? {
        return Ok(PoolRow { id, problem: Some(problem), ..PoolRow::default() });
    }
    let pool = super::open_pool(path)?;
    let [space, _] = pool.root.space()?;
    Ok(PoolRow {
        id: Some(pool.id.to_string()),
        size: Some(space.total),
        available: Some(space.available),
        reserve: Policy::of(&pool).ok().map(|policy| policy.reserve.of(space.total)),
        ..PoolRow::default()
    })
}

impl output::Row for PoolRow {
    const HEADINGS: &[&str] = &["PATH", "SIZE", "FREE", "RESERVE", "ID"];

    fn cells(&self) -> Vec<Option<String>> {
        let [size, free, reserve] = [self.size, self.available, self.reserve].map(output::size);
        vec![Some(self.path.display().to_string()), size, free, reserve, self.id.clone()]
    }

    fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
