//! The keyring on its volume: a file for each entry, and the file `state`, which holds the lock and the revision.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use homelab_api::keyring::Stored;
use parking_lot::Mutex;

use super::{
    revision::Revision,
    shares::{Shares, Size},
};

pub struct EntryFiles {
    directory: PathBuf,
    /// Lets one write run at a time, because a client that gave up may send an entry again while its first write goes
    /// on.
    state: Mutex<State>,
    /// A copy of the revision, so that reading an entry does not wait for a write.
    revision: Mutex<Revision>,
}

struct State {
    /// It is locked for as long as it is open.
    file: File,
    shares: Shares,
}

pub enum Written {
    Done,
    NoRoom(String),
}

pub fn is_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

fn size_of(content: &[u8]) -> Size {
    Size { namespace: Stored::parse(content).ok().and_then(|it| it.share().map(Into::into)), bytes: content.len() }
}

/// The id and the path of each entry.
fn list(directory: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let mut entries = Vec::new();
    for file in fs::read_dir(directory)? {
        let file = file?;
        let id = file.file_name().to_string_lossy().strip_suffix(".json").map(String::from);
        entries.extend(id.map(|id| (id, file.path())));
    }
    Ok(entries)
}

impl EntryFiles {
    pub fn open(volume: &Path) -> io::Result<Self> {
        let directory = volume.join("entries");
        fs::create_dir_all(&directory)?;
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(volume.join("state"))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other(
                "another keyring server is using it; kubectl describe pvc lists its pods under Used By, so delete the other",
            ),
            TryLockError::Error(error) => error,
        })?;
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o700))?;
        let mut shares = Shares::default();
        for (id, path) in list(&directory)? {
            // An entry that cannot be read fails its own requests, and must not keep the others from being served.
            shares.0.insert(id, size_of(&fs::read(path).unwrap_or_default()));
        }
        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        // With fewer entries than it had, it is no longer the keyring that the cluster knows.
        let recorded = String::from_utf8_lossy(&text).trim().split_once(' ').and_then(|(revision, entries)| {
            Revision::parse(revision).filter(|_| entries.parse().is_ok_and(|had: usize| had <= shares.0.len()))
        });
        let revision = recorded.clone().unwrap_or_else(|| Revision::anew(shares.0.len()));
        let state = State { file, shares };
        if recorded.is_none() {
            state.record(&revision, state.shares.0.len())?;
        }
        sync(&directory).and_then(|()| sync(volume))?;
        Ok(Self { directory, state: Mutex::new(state), revision: Mutex::new(revision) })
    }

    pub fn revision(&self) -> Revision {
        self.revision.lock().clone()
    }

    pub fn read(&self, id: &str) -> io::Result<Option<Vec<u8>>> {
        let content = self.unless_missing(fs::read(self.path(id)))?;
        if content.is_none() {
            self.notice_loss(id)?;
        }
        Ok(content)
    }

    /// Gives the keyring a new id if this entry's file was taken away behind the server's back.
    fn notice_loss(&self, id: &str) -> io::Result<()> {
        let mut state = self.state.lock();
        if !state.shares.0.contains_key(id) || self.path(id).exists() {
            return Ok(());
        }
        let left = state.shares.0.keys().filter(|id| self.path(id).exists()).count();
        self.set_revision(&state, Revision::anew(left), left)?;
        state.shares.0.retain(|id, _| self.path(id).exists());
        Ok(())
    }

    /// Reads all entries, and puts each on one line. It returns `None` if one went away meanwhile.
    pub fn all(&self) -> io::Result<Option<Vec<u8>>> {
        let mut lines = Vec::new();
        for (_, path) in list(&self.directory)? {
            let Some(content) = self.unless_missing(fs::read(path))? else { return Ok(None) };
            lines.extend(content.into_iter().filter(|byte| *byte != b'\n').chain([b'\n']));
        }
        Ok(Some(lines))
    }

    pub fn write(&self, id: &str, content: &[u8], bounded: bool) -> io::Result<Written> {
        let (mut state, size, draft) = (self.state.lock(), size_of(content), self.directory.join("draft"));
        if bounded && let Err(why) = state.shares.check(id, &size) {
            return Ok(Written::NoRoom(why));
        }
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(draft, self.path(id))?;
        state.shares.0.insert(id.into(), size);
        sync(&self.directory)?;
        self.count_change(&state, state.shares.0.len()).map(|()| Written::Done)
    }

    /// Removes an entry, and returns whether there was one.
    pub fn remove(&self, id: &str) -> io::Result<bool> {
        let mut state = self.state.lock();
        // The count is lowered first, so that a crash in between does not look like a loss.
        if state.shares.0.contains_key(id) {
            self.count_change(&state, state.shares.0.len() - 1)?;
            state.shares.0.remove(id);
        }
        Ok(self.unless_missing(fs::remove_file(self.path(id)).and_then(|()| sync(&self.directory)))?.is_some())
    }

    fn count_change(&self, state: &State, entries: usize) -> io::Result<()> {
        let Revision { id, changes } = self.revision();
        self.set_revision(state, Revision { id, changes: changes.saturating_add(1) }, entries)
    }

    fn set_revision(&self, state: &State, revision: Revision, entries: usize) -> io::Result<()> {
        state.record(&revision, entries)?;
        *self.revision.lock() = revision;
        Ok(())
    }

    fn path(&self, id: &str) -> PathBuf {
        self.directory.join(format!("{id}.json"))
    }

    /// An entry counts as missing only while its directory exists. Without that, nothing is known of any entry.
    fn unless_missing<T>(&self, outcome: io::Result<T>) -> io::Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.directory.is_dir() => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

impl State {
    /// The line is written in place, because a new file would not have the lock. It has a fixed length within one
    /// sector, so it is written whole or not at all.
    fn record(&self, revision: &Revision, entries: usize) -> io::Result<()> {
        self.file.write_all_at(format!("{:<79}\n", format!("{revision} {entries}")).as_bytes(), 0)?;
        self.file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use homelab_api::keyring::Loss;

    use super::*;

    /// Writes an entry of the namespace `app` that takes up about a mebibyte.
    fn write(files: &EntryFiles, id: &str, bounded: bool) -> bool {
        let entry = format!(r#"{{"format":1,"name":"A/app/{id}","sealed":"{}"}}"#, "A".repeat(1_000_000));
        matches!(files.write(id, entry.as_bytes(), bounded).unwrap(), Written::Done)
    }

    #[test]
    fn a_second_server_is_kept_out_and_a_share_outlasts_the_first() {
        let volume = tempfile::tempdir().unwrap();
        let first = EntryFiles::open(volume.path()).unwrap();
        assert!(EntryFiles::open(volume.path()).is_err_and(|why| why.to_string().contains("another keyring server")));
        assert_eq!(["a", "b", "c", "d", "e"].map(|id| write(&first, id, true)), [true, true, true, true, false]);
        drop(first);
        let second = EntryFiles::open(volume.path()).unwrap();
        assert!(!write(&second, "e", true) && second.read("e").unwrap().is_none() && write(&second, "d", true));
        assert!(second.remove("a").unwrap() && write(&second, "e", true) && write(&second, "imported", false));
    }

    #[test]
    fn an_older_copy_and_missing_entries_show_in_the_revision() {
        let volume = tempfile::tempdir().unwrap();
        let (state, open) = (volume.path().join("state"), || EntryFiles::open(volume.path()).unwrap());
        fs::write(&state, "known/7 0\n").unwrap();
        assert!(write(&open(), "a", true));
        let copy = fs::read(&state).unwrap();
        assert!(write(&open(), "b", true) && open().remove("b").unwrap());
        let newest = open().revision();
        assert_eq!(newest.to_string(), "known/10");

        fs::write(&state, copy).unwrap();
        assert_eq!(open().revision().loss_since(&newest), Some(Loss::Older));
        fs::remove_file(volume.path().join("entries/a.json")).unwrap();
        assert_eq!(open().revision().loss_since(&newest), Some(Loss::Replaced));

        // A copy from before there was a file `state` has another id, but its entries may be just as outdated.
        assert!(write(&open(), "a", true));
        fs::remove_file(&state).unwrap();
        assert_eq!(open().revision().loss_since(&newest), Some(Loss::Older));
    }

    #[test]
    fn entries_that_go_while_the_server_runs_show_in_the_revision() {
        let volume = tempfile::tempdir().unwrap();
        let files = EntryFiles::open(volume.path()).unwrap();
        assert!(["a", "b", "forgotten"].iter().all(|id| write(&files, id, true)) && files.remove("forgotten").unwrap());
        let loss_on_missing = |id| {
            let before = files.revision();
            assert_eq!(files.read(id).unwrap(), None);
            files.revision().loss_since(&before)
        };
        assert_eq!(loss_on_missing("forgotten"), None);
        for (id, loss) in [("a", Loss::Older), ("b", Loss::Replaced)] {
            fs::remove_file(files.path(id)).unwrap();
            assert_eq!([loss_on_missing(id), loss_on_missing(id)], [Some(loss), None]);
        }
    }
}
