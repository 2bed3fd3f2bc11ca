//! Makes a volume's directory. If an error or a crash keeps it from being recorded, it is removed again. Otherwise a
//! retry would mistake it for a user's directory and keep it for ever.

use std::ffi::OsStr;

use super::{MARKER, ServedPool};
use crate::{
    backend,
    error::{Error, Result},
    model::{Key, PoolPath},
    sys::{Dir, Handle},
};

/// The character that stands for each slash, and the leading one, when a path is encoded as a file name.
const SLASH: &str = "|";

/// Encodes a path as one file name, if it is short enough and has no [`SLASH`].
fn encoded(path: &PoolPath) -> Option<String> {
    let name = format!("/{}", path.as_str()).replace('/', SLASH);
    (name.len() <= 255 && !path.as_str().contains(SLASH)).then_some(name)
}

impl ServedPool {
    /// Makes the directory at `path`, and calls `record` with it and its parent. The parent has not been synced yet.
    pub fn make_directory<T>(&self, path: &PoolPath, record: impl FnOnce(Handle, &Dir) -> Result<T>) -> Result<T> {
        let (parent, name) = path.split();
        let (parent, encoded) = (self.private_parent(&parent)?, encoded(path));
        let note = encoded.clone().unwrap_or_else(|| Key::of(path).to_string());
        self.pending.remove_file(&note)?;
        match encoded {
            // The note is a hard link, which needs no new inode. ext4 can be slow to find one where others were just
            // freed. Where there are no hard links, an empty file will do.
            Some(_) if self.pending.link(&note, &self.reserved, MARKER).is_ok() => {}
            Some(_) => drop(self.pending.create(&note)?),
            None => self.pending.write_link(&note, path.as_str())?,
        }
        let outcome = backend::make_directory(&parent, name).and_then(|made| {
            let appeared = || Error::Aborted(format!("{} just appeared", self.absolute(path).display()));
            record(made.ok_or_else(appeared)?.into(), &parent)
        });
        drop(parent);
        let settled =
            if outcome.is_ok() { self.pending.remove_file(&note) } else { self.recover_pending(note.as_ref()) };
        if let Err(error) = settled {
            tracing::warn!("{error}");
        }
        outcome
    }

    /// Removes the directory that this entry of `pending` names, if it is empty and has no record.
    pub(super) fn recover_pending(&self, note: &OsStr) -> Result<()> {
        let path = PoolPath::try_from(match note.to_string_lossy().strip_prefix(SLASH) {
            Some(encoded) => encoded.replace(SLASH, "/"),
            None => self.pending.read_link(note)?,
        })?;
        let (parent, name) = path.split();
        if let (Some(parent), Some(made)) = (self.root.child(parent)?, self.root.child(&path)?) {
            let identity = made.identity()?;
            if self.catalog.get(Key::of(&path))?.is_none_or(|record| record.directory != identity) {
                parent.remove_if_empty(name)?;
            }
        }
        self.remove_empty_parent(&path);
        self.pending.remove_file(note)
    }
}
