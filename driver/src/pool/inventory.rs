//! Finds the data in a pool that a claim could adopt, with or without a record.

use std::{collections::HashSet, path::PathBuf};

use super::{Catalog, Pool};
use crate::{
    error::Result,
    model::{Claim, Key, PoolPath},
    sys::Dir,
};

/// How deep the search goes: `<environment>/<namespace>/<claim>`. A deeper `storageLocation` is searched once a request
/// has used it.
const DEPTH: usize = 3;
/// The most folders without a record that are visited. Such data cannot be told from the folders above and inside it,
/// so the search needs a bound.
const MOST_UNRECORDED: usize = 20_000;

impl Pool {
    /// Calls `found` with each path at which a claim would find data. Returns the keys that have a record.
    pub(super) fn inventory(&self, mut found: impl FnMut(PathBuf)) -> Result<HashSet<Key>> {
        let (recorded, locations) = Catalog::read_outline(&self.reserved)?;
        let (mut allowance, mut seen) = (MOST_UNRECORDED, HashSet::new());
        // The search goes level by level, so that the allowance is not spent deep inside one volume.
        let mut level: Vec<_> = locations.into_iter().map(|path| (path, 2)).collect();
        level.push((PoolPath::default(), DEPTH));
        while !level.is_empty() {
            for (path, depth) in std::mem::take(&mut level) {
                let Ok(Some(dir)) = self.root.child(&path) else { continue };
                for name in dir.names()?.iter().filter_map(|name| name.to_str()) {
                    let Some(path) = path.step(name) else { continue };
                    let is_recorded = recorded.contains(&Key::of(&path));
                    if is_recorded || (allowance > 0 && has_content(&dir, name)) {
                        found(self.root.path().join(&path));
                    }
                    if !is_recorded && allowance > 0 {
                        allowance -= 1;
                        level.extend((depth > 1 && seen.insert((path.clone(), depth))).then(|| (path, depth - 1)));
                    }
                }
            }
        }
        Ok(recorded)
    }

    /// Lists the data that has no record, such as an earlier provisioner's, each with the claim that would adopt it.
    pub fn unrecorded(&self) -> Result<Vec<(Claim, PoolPath)>> {
        let ((recorded, locations), mut found) = (Catalog::read_outline(&self.reserved)?, Vec::new());
        let inside = |path: &PoolPath| -> Vec<PoolPath> {
            let Ok(Some(dir)) = self.root.child(path) else { return Vec::new() };
            let names = dir.names().unwrap_or_default();
            let names = names.iter().filter_map(|name| name.to_str()).filter(|name| has_content(&dir, name));
            let leads_to_location = |path: &PoolPath| locations.iter().any(|it| it.as_ref().starts_with(path));
            let paths = names.filter_map(|name| path.step(name));
            paths.filter(|path| !recorded.contains(&Key::of(path)) && !leads_to_location(path)).collect()
        };
        for namespace in locations.iter().chain([&PoolPath::default()]).flat_map(inside) {
            for path in inside(&namespace) {
                found.extend(format!("{}/{}", namespace.split().1, path.split().1).parse().ok().zip(Some(path)));
            }
        }
        Ok(found)
    }
}

/// Whether an entry without a record counts as data. An empty directory does not, because kubelet leaves one on each
/// node where a hostPath pod has run.
pub fn has_content(parent: &Dir, name: &str) -> bool {
    match parent.child(name) {
        Ok(Some(dir)) => !matches!(dir.is_empty(), Ok(true)),
        Ok(None) => false,
        Err(_) => true,
    }
}
