//! The note of which pool was at a path. It is kept in the state directory, outside the pool, because that is the only
//! way to tell a disk that is not mounted from a new one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{error::Result, pool::format, sys::Dir};

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub path: PathBuf,
    pub id: Uuid,
}

impl Note {
    pub fn file_name(pool: &Path) -> String {
        let plain: PathBuf = pool.components().collect();
        format!("pool-{}.json", Uuid::new_v5(&Uuid::NAMESPACE_URL, plain.as_os_str().as_encoded_bytes()))
    }

    /// The id of the pool that the node expects at this path.
    pub fn expected(notes: Option<&Dir>, pool: &Path) -> Result<Option<Uuid>> {
        let Some(notes) = notes else { return Ok(None) };
        Ok(format::load::<Self>(notes, &Self::file_name(pool))?.map(|note| note.id))
    }

    /// Makes the driver accept whatever is at this path, from its next call on.
    pub fn remove(notes: &Dir, pool: &Path) -> Result<()> {
        notes.remove_file(Self::file_name(pool))?;
        notes.sync()
    }
}
