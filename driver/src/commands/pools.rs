//! `homelab-csi pools`: the size and the free space of each pool.

use std::{
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use homelab_api::driver::PoolRow;

use super::{
    args::{Pools, PoolsArgs},
    faults, output,
};
use crate::{space::Policy, store::health::HUNG, sys::Dir};

/// How long the pools have to answer. It allows for a disk that has to spin up, and is less than the plugin waits.
const PATIENCE: Duration = Duration::from_secs(10);

/// Unlike the other commands, this succeeds when a pool's disk is away or hung, and says so in that pool's row.
pub fn run(args: &PoolsArgs) -> Result<()> {
    let (notes, deadline) = (args.pools.notes()?, Instant::now() + PATIENCE);
    let mut pools: Vec<(PathBuf, Option<Child>)> = Vec::new();
    for path in &args.pools.pools {
        let path = std::path::absolute(path)?;
        if pools.iter().all(|(other, _)| *other != path) {
            let child = (!args.in_process).then(|| start(&args.pools, &path)).transpose()?;
            pools.push((path, child));
        }
    }
    let describe = |(path, child): (PathBuf, Option<Child>)| {
        let row = child.map_or_else(|| measure(notes.as_ref(), &path), |child| finish(child, deadline));
        let mut row = row.unwrap_or_else(|error| PoolRow { problem: Some(error.to_string()), ..PoolRow::default() });
        if args.check {
            row.faults = row.problem.clone().map_or_else(|| faults::all(notes.as_ref(), &path), |why| vec![why]);
        }
        PoolRow { path, ..row }
    };
    output::list(&pools.into_iter().map(describe).collect::<Vec<_>>(), args.json)
}

/// The pools that do not answer in time.
pub(super) fn hung(args: &Pools) -> Result<Vec<&Path>> {
    let deadline = Instant::now() + PATIENCE;
    let children = args.pools.iter().map(|path| start(args, path)).collect::<Result<Vec<_>>>()?;
    let mut hung = Vec::new();
    for (path, mut child) in args.pools.iter().zip(children) {
        hung.extend((!ends_by(&mut child, deadline)?).then_some(&**path));
    }
    Ok(hung)
}

/// Has another process look at a pool. A thread would not do, because a process cannot end while one of its threads
/// waits for a hung disk.
fn start(args: &Pools, pool: &Path) -> Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.args(["pools", "--json", "--in-process", "--pool"]).arg(pool);
    if let Some(state_dir) = &args.state_dir {
        command.arg("--state-dir").arg(state_dir);
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().context("cannot start a process")
}

/// Waits for the child, and kills it if it is late.
fn ends_by(child: &mut Child, deadline: Instant) -> Result<bool> {
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            child.kill()?;
            return Ok(false);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(true)
}

fn finish(mut child: Child, deadline: Instant) -> Result<PoolRow> {
    let cure = "Run dmesg on the node, and check the disk or the server behind it";
    ensure!(ends_by(&mut child, deadline)?, "{HUNG}. {cure}");
    let rows = serde_json::from_slice::<Vec<PoolRow>>(&child.wait_with_output()?.stdout);
    rows.ok().and_then(|mut rows| rows.pop()).context("the process that looked at it gave no answer")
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
        reserve: Policy::of(&pool).ok().map(|policy| policy.floor(space.total)),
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
