//! `homelab-csi take-in`: a directory that another provisioner made becomes a claim's data.

use std::{io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::{announce, args::TakeInArgs, output, recipient};
use crate::{
    backend,
    error::Error,
    model::{Claim, Key, Layout, PoolPath, RESERVED},
    pool::Pool,
    store::{self, Content},
    sys::{Dir, MountTable},
};

pub fn run(args: &TakeInArgs) -> Result<()> {
    let pools = args.pools.open()?;
    let (claim, from) = (&args.claim, std::path::absolute(&args.from)?);
    let source = Dir::open(&from)?;
    for pool in &pools {
        if was_taken_in(pool, claim, &from, source.as_ref())? {
            return output::print(&format!("{} was already taken in for {claim}.\n", from.display()));
        }
    }
    let source = source.with_context(|| format!("{} does not exist", from.display()))?;
    let real = source.real_path()?;
    pools.iter().try_for_each(|pool| check_is_foreign(pool, &real))?;
    let holds_it = |pool: &&Pool| pool.root.real_path().is_ok_and(|root| real.starts_with(root));
    let pool = pools.iter().find(holds_it).or(pools.first()).context("no pool is given")?;
    let mounts = MountTable::read()?;
    if let Some(point) = mounts.mount_inside(&source)?.or(mounts.use_of(&source)?) {
        bail!("{} is in use, or holds a mount: see {}", from.display(), point.display());
    }
    let (claim, identity) = (recipient(&pools, Some(claim), None)?, source.identity()?);
    let content = || Content::Foreign(from.clone(), identity);
    let parent = real.parent().map(Dir::open).transpose()?.flatten();
    let (parent, name) =
        parent.zip(real.file_name().and_then(|name| name.to_str())).context("its name is not UTF-8")?;
    let outcome = match store::deliver(pool, &parent, name, &claim, content()) {
        Ok(()) => "Moved",
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::CrossesDevices => {
            tracing::info!("copying {}, which is on another filesystem", from.display());
            let data = backend::open(source.into(), Layout::Directory, Key::of(&PoolPath::default()))?;
            store::deliver_copy(pool, &*data, &claim, content())?;
            "Copied, and left as it is:"
        }
        Err(error) => return Err(error.into()),
    };
    output::print(&format!("{outcome} {}\n", from.display()))?;
    announce(pool, &claim)
}

/// Whether an earlier run has already taken this directory in. The data may still be waiting, or a claim may have
/// adopted it.
fn was_taken_in(pool: &Pool, claim: &Claim, from: &Path, source: Option<&Dir>) -> Result<bool> {
    let Some(note) = pool.waiting().last_record_for(claim)? else { return Ok(false) };
    let Some((path, identity)) = note.taken_from else { return Ok(false) };
    let is_same = match source {
        // Kubelet makes an empty directory again for a pod that still names the path.
        Some(source) => source.identity()? == identity || (path == from && source.is_empty()?),
        None => path == from,
    };
    let waits = pool.waiting().path_for(claim)?.is_some();
    Ok(is_same && (waits || pool.data_of(claim)?.iter().any(|(record, _)| record.directory == note.directory)))
}

fn check_is_foreign(pool: &Pool, source: &Path) -> Result<()> {
    let (root, shown) = (pool.root.real_path()?, source.display());
    ensure!(!root.starts_with(source), "{shown} is or holds pool {}", pool.root.path().display());
    let Ok(inside) = source.strip_prefix(&root) else { return Ok(()) };
    ensure!(!inside.starts_with(RESERVED), "{shown} is in {RESERVED}, which is reserved for the driver");
    for record in pool.records()? {
        let record = record.with_context(|| format!("cannot tell whether {shown} is a volume"))?;
        let volume: &Path = record.path.as_ref();
        let overlaps = (volume.starts_with(inside) || inside.starts_with(volume)) && record.holder.is_some();
        ensure!(!overlaps, "{shown} is, holds or lies inside the volume at {}", root.join(volume).display());
    }
    Ok(())
}
