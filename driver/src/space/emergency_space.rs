//! Space that is held back so that deleting, which writes a little, works on a full pool.

use crate::{error::Result, sys::Dir};

const FOLDER: &str = "ballast";
/// The space is held in several files, because a pod may take what one deletion leaves over, and because each file also
/// holds an inode.
const PIECES: usize = 8;
const PIECE: u64 = 256 << 10;
/// The space is taken back only when this much is free. Any sooner would fill the pool again.
const REFILL_ABOVE: u64 = 16 << 20;

pub fn refill(reserved: &Dir) -> Result<()> {
    let present = reserved.child(FOLDER)?.map_or(Ok(Vec::new()), |dir| dir.names())?;
    if present.len() >= PIECES || reserved.space()?[0].available < REFILL_ABOVE {
        return Ok(());
    }
    let dir = reserved.ensure(FOLDER, 0o700)?;
    let mut missing = (0..PIECES).map(|number| number.to_string()).filter(|name| !present.contains(&name.into()));
    missing.try_for_each(|name| dir.allocate(&name, PIECE))
}

/// Runs `work`. Each time that it fails because the pool is full, one file is given up and it runs again.
pub fn with_room<T>(reserved: &Dir, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match work() {
            Err(error) if error.is_full() && release(reserved)? => {}
            outcome => return outcome,
        }
    }
}

fn release(reserved: &Dir) -> Result<bool> {
    let Some(dir) = reserved.child(FOLDER)? else { return Ok(false) };
    let Some(name) = dir.names()?.pop() else { return Ok(false) };
    dir.remove_file(name)?;
    dir.await_freed_space().map(|()| true)
}
