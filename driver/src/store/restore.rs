//! Reading from a snapshot or a volume, and making a volume of the copy.

use std::sync::Arc;

use super::{Held, NewVolume, Store, create::Place, draft::Draft, locks::Pin, occupy::check_enforceable, pool::Pool};
use crate::{
    backend::{self, Data, Destination},
    error::{Error, Result},
    model::{Enforce, Key, Layout, PoolPath, SnapshotId, Source, VolumeId},
    sys::Lock,
};

/// The source of a copy. It cannot be deleted, adopted or enlarged while this exists.
pub(super) struct Original<'a> {
    data: Box<dyn Data>,
    layout: Layout,
    capacity: u64,
    hold: Hold<'a>,
}

enum Hold<'a> {
    Volume { pool: Arc<Pool>, path: PoolPath, _pin: Pin<'a, Key> },
    Snapshot { _lock: Lock },
}

impl Store {
    pub(super) fn restore(&self, pool: &Arc<Pool>, place: &Place, new: &NewVolume, source: Source) -> Result<Held> {
        let original = match source {
            Source::Volume(id) => self.open_volume(id)?.1,
            Source::Snapshot(id) => self.open_snapshot(id)?,
        };
        let layout = original.layout;
        if !layout.serves(new.layout) {
            return Err(Error::Invalid(format!("the source is {layout}, and the claim asks for {}", new.layout)));
        }
        // A clone may ask for what its source's claim did, which can be less than that volume got.
        if matches!(source, Source::Snapshot(_)) && new.size.required().is_some_and(|bytes| bytes < original.capacity) {
            return Err(Error::BadSize(format!("the size must be at least the source's, {} bytes", original.capacity)));
        }
        let capacity = new.size.at_least(original.capacity, "as the source's is")?;
        check_enforceable(pool, new)?;
        // Whatever would stop the copy from being put in place is better heard before it is made.
        let key = {
            let (_path, site) = self.site(pool, place, new)?;
            site.existing().map(|_| site.key())?
        };

        let _promise = place.slot.budget.promise(pool, key, capacity)?;
        let draft = Draft::new(pool);
        original.copy_to(self, pool, &draft, new.parameters.enforce != Enforce::Never, false)?;
        drop(original);
        let (_path, site) = self.site(pool, place, new)?;
        site.install(draft, layout, capacity)
    }

    pub(super) fn open_volume(&self, id: VolumeId) -> Result<(Held, Original<'_>)> {
        let _path = self.paths.lock(id.key)?;
        let held = self.require(id)?;
        self.check_image_is_free(&held)?;
        let hold = Hold::Volume {
            pool: held.pool.clone(),
            path: held.record.path.clone(),
            _pin: self.copied_paths.pin(id.key),
        };
        let original =
            Original { data: held.data()?, layout: held.record.layout, capacity: held.holder.capacity, hold };
        Ok((held, original))
    }

    fn open_snapshot(&self, id: SnapshotId) -> Result<Original<'_>> {
        let _snapshot = self.snapshots.lock(id)?;
        let (pool, snapshot) = self.require_snapshot(id)?;
        let (entry, _lock) = pool.shelf.read(id)?;
        Ok(Original {
            data: backend::open(entry, snapshot.layout, snapshot.source.key)?,
            layout: snapshot.layout,
            capacity: snapshot.capacity,
            hold: Hold::Snapshot { _lock },
        })
    }
}

impl Original<'_> {
    /// Returns whether the copy shows a single instant.
    pub fn copy_to(&self, store: &Store, pool: &Pool, draft: &Draft, limited: bool, atomic: bool) -> Result<bool> {
        store.go_on(pool)?;
        // If the whole container is killed, its guard process goes too. This note has the next start thaw instead.
        let note = |frozen: bool| match &self.hold {
            Hold::Volume { pool, path, .. } if self.layout != Layout::Directory => {
                let name = Key::of(path).to_string();
                pool.frozen
                    .remove_file(&name)
                    .and_then(|()| if frozen { pool.frozen.write_link(&name, path.as_str()) } else { Ok(()) })
            }
            _ => Ok(()),
        };
        let (go_on, freezing) = (|| store.go_on(pool), || note(true));
        let room_for = |bytes| store.slot_of(pool)?.budget.check_room(pool, "copy", bytes);
        let copied = self.data.copy(&Destination {
            parent: &pool.incoming,
            name: draft.name(),
            limited,
            atomic,
            go_on: &go_on,
            room_for: &room_for,
            freezing: &freezing,
        });
        note(false).and(copied)
    }
}
