//! `homelab-csi new-pool-id`: makes a copy of a pool a pool of its own.

use anyhow::{Context, Result};

use super::{args::Pools, output::print};

pub fn run(pools: &Pools) -> Result<()> {
    let pool = pools.open()?.into_iter().next().context("no pool is given")?;
    let id = pool.renew_id()?;
    print(&format!("Pool {} has the id {id} now, instead of {}.\n", pool.root.path().display(), pool.id))
}
