//! `homelab-csi pools`: the size and the free space of each pool.

use std::path::Path;

use anyhow::Result;
use homelab_api::driver::PoolRow;

use super::{args::PoolsArgs, faults, output};
use crate::{space::Policy, sys::Dir};

/// Unlike the other commands, this succeeds when a pool's disk is away, and says so in that pool's row.
pub fn run(args: &PoolsArgs) -> Result<()> {
    let (mut rows, notes): (Vec<PoolRow>, _) = (Vec::new(), args.pools.notes()?);
    for path in &args.pools.pools {
        let path = std::path::absolute(path)?;
        if rows.iter().all(|row| row.path != path) {
            let problem = |error: anyhow::Error| PoolRow { problem: Some(error.to_string()), ..PoolRow::default() };
            let figures = measure(notes.as_ref(), &path).unwrap_or_else(problem);
            let faults = if args.check { faults::all(notes.as_ref(), &path) } else { Vec::new() };
            rows.push(PoolRow { path, faults, ..figures });
        }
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
