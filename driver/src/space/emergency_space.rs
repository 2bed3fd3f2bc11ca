//! Space that is held back so that deleting and adopting, which write a little, work on a full pool.

use crate::{error::Result, sys::Dir};

const FOLDER: &str = "ballast";
/// The space is held in several files, because a pod may take what one deletion leaves over, and because each file also
/// holds an inode.
const PIECES: usize = 8;
const PIECE: u64 = 256 << 10;
/// The space is taken back only when this much is free. Any sooner would fill the pool again.
const REFILL_ABOVE: u64 = 16 << 20;
const REFILL_ABOVE_INODES: u64 = 64;
/// How many files are kept for deleting, which is the only way out of a full pool.
const FOR_DELETING: usize = 2;

pub fn refill(reserved: &Dir) -> Result<()> {
    let present = reserved.child(FOLDER)?.map_or(Ok(Vec::new()), |dir| dir.names())?;
    if present.len() >= PIECES {
        return Ok(());
    }
    let [bytes, inodes] = reserved.space()?;
    if bytes.available < REFILL_ABOVE || (inodes.total > 0 && inodes.available < REFILL_ABOVE_INODES) {
        return Ok(());
    }
    let dir = reserved.ensure(FOLDER, 0o700)?;
    let mut missing = (0..PIECES).map(|number| number.to_string()).filter(|name| !present.contains(&name.into()));
    missing.try_for_each(|name| dir.allocate(&name, PIECE))
}

/// Runs `work`. Each time that it fails because the pool is full, one file is given up and it runs again.
pub fn with_room<T>(reserved: &Dir, work: impl FnMut() -> Result<T>) -> Result<T> {
    releasing_all_but(0, reserved, work)
}

/// Like [`with_room`], for work that frees nothing. It leaves the files that a deletion needs.
pub fn with_spare_room<T>(reserved: &Dir, work: impl FnMut() -> Result<T>) -> Result<T> {
    releasing_all_but(FOR_DELETING, reserved, work)
}

fn releasing_all_but<T>(kept: usize, reserved: &Dir, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match work() {
            Err(error) if error.is_full() && release(reserved, kept)? => {}
            outcome => return outcome,
        }
    }
}

fn release(reserved: &Dir, kept: usize) -> Result<bool> {
    let Some(dir) = reserved.child(FOLDER)? else { return Ok(false) };
    let Some(name) = dir.names()?.into_iter().skip(kept).last() else { return Ok(false) };
    dir.remove_file(name)?;
    dir.await_freed_space().map(|()| true)
}
