//! An image or a copy that the driver is making. It stays in the `incoming` folder until it is whole.

use std::fmt::Display;

use uuid::Uuid;

use super::ServedPool;
use crate::{
    error::{Error, Result},
    sys::{Dir, Handle},
};

/// A name in the pool's `incoming` folder. Anything that still has this name is removed when the value is dropped.
pub struct Draft<'a> {
    pool: &'a ServedPool,
    name: String,
}

impl<'a> Draft<'a> {
    pub fn new(pool: &'a ServedPool) -> Self {
        Self { pool, name: format!("draft-{}", Uuid::new_v4()) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn entry(&self) -> Result<Handle> {
        self.pool.incoming.entry(&self.name)?.ok_or_else(|| Error::Aborted(format!("{} was removed", self.name)))
    }

    /// Renames the draft to an id, which marks it as whole. If the driver dies after it has saved a record with this
    /// id, the next start moves the draft into place.
    pub fn name_after(&mut self, id: impl Display) -> Result<()> {
        let name = id.to_string();
        self.pool.incoming.rename(&self.name, &self.pool.incoming, &name)?;
        self.name = name;
        Ok(())
    }

    pub fn move_to(self, parent: &Dir, name: &str) -> Result<()> {
        self.pool.incoming.rename(&self.name, parent, name)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let incoming = &self.pool.incoming;
        let removed = incoming
            .has(&self.name)
            .and_then(|left| if left { self.pool.remove_later(incoming, &self.name) } else { Ok(()) });
        if let Err(error) = removed {
            tracing::warn!("{error}");
        }
    }
}
