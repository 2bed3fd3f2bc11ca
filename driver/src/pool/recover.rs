//! Finishes or undoes what a driver that died left half done. This runs when a driver opens the pool.

use std::collections::HashSet;

use super::{ServedPool, trash::TRASH, waiting::WAITING};
use crate::{
    backend::image::Image,
    error::Result,
    model::{Claim, Key, Layout, PoolPath, Source},
};

impl ServedPool {
    /// Runs every step of the recovery. A step that fails is logged and left for the next start, because it concerns
    /// only one volume and must not stop the rest.
    pub(super) fn recover(&self) -> Result<()> {
        let report = |outcome: Result<()>| outcome.unwrap_or_else(|error| tracing::warn!("{error}"));
        // Images are thawed first, because an app may be hanging on one.
        for name in self.frozen.names()? {
            let path = self.frozen.read_link(&name).and_then(PoolPath::try_from);
            report(path.and_then(|path| self.recover_image(&path, true)).and_then(|()| self.frozen.remove_file(&name)));
        }
        report(self.drop_second_names());
        for name in self.pending.names()? {
            report(self.recover_pending(&name));
        }
        for name in self.incoming.names()? {
            report(self.recover_draft(&name.to_string_lossy()));
        }
        report(self.trash().recover());
        for claim in self.waiting().claims().unwrap_or_default() {
            report(self.recover_waiting(&claim));
        }
        for record in self.catalog.live_after(None, usize::MAX).iter().filter(|record| record.layout == Layout::Raw) {
            report(self.recover_image(&record.path, false));
        }
        Ok(())
    }

    fn recover_image(&self, path: &PoolPath, freezing: bool) -> Result<()> {
        match (self.catalog.get(Key::of(path))?, self.entry(path)?) {
            (Some(record), Some(file)) => Image::new(file, record.layout, record.key()).recover(freezing),
            _ => Ok(()),
        }
    }

    /// Removes the extra name of an image that has two. After a power cut, btrfs can leave a file that was being moved
    /// under both names, and two volumes might then share it. The name that is nearer to being in use stays.
    fn drop_second_names(&self) -> Result<()> {
        let (folders, mut linked) = ([self.reserved.child(WAITING)?, self.reserved.child(TRASH)?], Vec::new());
        for folder in folders.iter().flatten().chain([&self.incoming]) {
            for name in folder.names()? {
                if let Some(entry) = folder.entry(&name)?
                    && entry.has_other_names()?
                {
                    linked.push((folder, name, entry.identity()?));
                }
            }
        }
        if linked.is_empty() {
            return Ok(());
        }
        let volumes = self.records()?.into_iter().flatten().map(|record| self.entry(&record.path));
        let snapshots = self.snapshots.ids()?.into_iter().map(|id| self.snapshots.dir.entry(id.to_string()));
        let mut kept: HashSet<_> = volumes.chain(snapshots).filter_map(|entry| entry.ok()??.identity().ok()).collect();
        for (folder, name, _) in linked.iter().filter(|(.., identity)| !kept.insert(*identity)) {
            folder.remove_file(name).and_then(|()| folder.sync())?;
        }
        Ok(())
    }

    /// Finishes the move of waiting data that a record already gives to a volume.
    fn recover_waiting(&self, claim: &Claim) -> Result<()> {
        let Some(waiting) = self.waiting().open(claim)? else { return Ok(()) };
        let (identity, records) = (waiting.entry()?.identity()?, self.catalog.live_after(None, usize::MAX));
        let Some(record) = records.iter().find(|record| waiting.record.is_given_to(record, identity)) else {
            return Ok(());
        };
        let (parent, name) = record.path.split();
        waiting.move_to(&self.private_parent(&parent)?, name)
    }

    fn recover_draft(&self, name: &str) -> Result<()> {
        match Source::try_from(name.to_owned()) {
            Ok(Source::Snapshot(id)) if self.snapshots.get(id)?.is_some() => {
                return self.incoming.rename(name, &self.snapshots.dir, name);
            }
            Ok(Source::Volume(id)) => {
                let record = self
                    .catalog
                    .get(id.key)?
                    .filter(|record| record.holder.as_ref().is_some_and(|holder| holder.id == id));
                if let Some(record) = record {
                    let (parent, last) = record.path.split();
                    return self.incoming.rename(name, &self.private_parent(&parent)?, last);
                }
            }
            _ => {}
        }
        self.remove_later(&self.incoming, name)
    }
}
