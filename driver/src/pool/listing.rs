//! Reads a pool's records one at a time, for callers that must know which one is damaged.

use super::{Pool, Record, catalog};
use crate::{error::Result, model::Key, sys::Handle};

impl Pool {
    /// Each record's key, with the record or the reason that it cannot be read.
    pub fn records_by_key(&self) -> Result<impl Iterator<Item = (Key, Result<Record>)>> {
        let dir = self.reserved.child(catalog::RECORDS)?;
        let keys = dir.as_ref().map(catalog::recorded_in).transpose()?.unwrap_or_default();
        Ok(keys.into_iter().filter_map(move |key| Some((key, catalog::read(dir.as_ref()?, key).transpose()?))))
    }

    pub fn record_file(&self, key: Key) -> Result<Option<Handle>> {
        self.reserved.child(catalog::RECORDS)?.map_or(Ok(None), |dir| dir.entry(catalog::file_name(key)))
    }
}
