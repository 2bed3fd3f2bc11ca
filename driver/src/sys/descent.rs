//! A position in a tree of any depth, which holds only a few descriptors.

use std::collections::VecDeque;

use rustix::fs::{self, Mode, OFlags};

use super::{Dir, Handle};
use crate::error::{Error, Result};

/// How many of the deepest directories stay open.
const KEPT_OPEN: usize = 12;

/// The directories that lead from `top` down to the current one. Those far above it are closed, and are opened again on
/// the way back up.
pub struct Descent<'a> {
    top: &'a Dir,
    /// The device and inode numbers of the closed directories, outermost first.
    closed: Vec<(u32, u32, u64)>,
    open: VecDeque<Dir>,
}

impl<'a> Descent<'a> {
    pub fn new(top: &'a Dir) -> Self {
        Self { top, closed: Vec::new(), open: VecDeque::new() }
    }

    pub fn current(&self) -> &Dir {
        self.open.back().unwrap_or(self.top)
    }

    /// Goes down into `child`, which must be an entry of the current directory.
    pub fn enter(&mut self, child: Dir) -> Result<()> {
        if self.open.len() == KEPT_OPEN
            && let Some(outermost) = self.open.pop_front()
        {
            self.closed.push(outermost.inode()?);
        }
        self.open.push_back(child);
        Ok(())
    }

    /// Goes up one level, and returns the directory that was left. It returns `None` at the top.
    pub fn leave(&mut self) -> Result<Option<Dir>> {
        let Some(left) = self.open.pop_back() else { return Ok(None) };
        if self.open.is_empty()
            && let Some(expected) = self.closed.pop()
        {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let parent = fs::openat(&left, "..", flags, Mode::empty());
            let path = left.path().parent().unwrap_or(left.path());
            let parent = Handle::new(parent.map_err(|cause| Error::io("open", path, cause))?, path.into());
            // If a pod has moved the directory, its parent is another one now, and going on could lead out of the tree.
            if parent.inode()? != expected {
                return Err(Error::Aborted(format!("{} was moved while it was read", left.path().display())));
            }
            self.open.push_back(Dir::of(&parent)?);
        }
        Ok(Some(left))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_up_is_the_way_down_unless_a_directory_was_moved() {
        let folder = tempfile::tempdir().unwrap();
        let top = Dir::open(folder.path()).unwrap().unwrap();
        let (mut descent, mut entered) = (Descent::new(&top), Vec::new());
        for _ in 0..3 * KEPT_OPEN {
            let child = descent.current().ensure("d", 0o700).unwrap();
            entered.push(child.inode().unwrap());
            descent.enter(child).unwrap();
        }
        std::fs::rename(folder.path().join("d/d/d"), folder.path().join("moved")).unwrap();
        for expected in entered[3..].iter().rev() {
            assert_eq!(descent.leave().unwrap().unwrap().inode().unwrap(), *expected);
        }
        assert!(matches!(descent.leave(), Err(Error::Aborted(_))));
    }
}
