//! A pool that was given with `--pool`. Its disk may come and go while the driver runs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Config;
use crate::{
    error::{Error, Result},
    model::{RESERVED, absolute},
    pool::{Pool, ServedPool, format, reserve_for_node},
    space::{Budget, emergency_space},
    sys::Dir,
};

pub struct ConfiguredPool {
    path: PathBuf,
    node: String,
    notes: Option<Arc<Dir>>,
    pub budget: Budget,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Option<Arc<ServedPool>>,
    /// The pool that this process last saw here. It stands in for the note when there is no state directory.
    seen: Option<Uuid>,
}

/// The note of which pool was at a path. It is kept outside the pool, because that is the only way to tell a disk that
/// is not mounted from a new one.
#[derive(Serialize, Deserialize)]
struct Note {
    path: PathBuf,
    id: Uuid,
}

impl ConfiguredPool {
    /// Makes one for each `--pool`, after checking that no pool lies inside another or holds the state directory.
    pub fn all(config: &Config) -> Result<Vec<Self>> {
        let (pools, state_dir) = (&config.pools, config.state_dir.as_deref());
        let plain = |what, path: &Path| {
            let path = std::path::absolute(path).map_err(|cause| Error::io("resolve", path, cause))?;
            absolute(what, path.to_str().ok_or_else(|| Error::Invalid(format!("{what} {path:?} is not UTF-8")))?)
        };
        let pools: Vec<_> = pools.iter().map(|path| plain("pool", path)).collect::<Result<_>>()?;
        let state_dir = state_dir.map(|path| plain("state directory", path)).transpose()?;
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        for (position, pool) in pools.iter().enumerate() {
            let others = pools.iter().enumerate().filter(|&(other, _)| other != position).map(|(_, other)| other);
            if let Some(inner) = others.chain(&state_dir).find(|other| real(other).starts_with(real(pool))) {
                return Err(Error::Invalid(format!("{} must not be inside pool {}", inner.display(), pool.display())));
            }
        }
        let notes = state_dir.map(|path| Dir::open_or_make(&path).map(Arc::new)).transpose()?;
        if let Some(unknown) =
            config.reserves.iter().filter_map(|reserve| reserve.pool.as_ref()).find(|pool| !pools.contains(pool))
        {
            return Err(Error::Invalid(format!("there is a reserve for {}, which is not a pool", unknown.display())));
        }
        let configured = |path: PathBuf| Self {
            budget: Budget::new(config.policy_for(&path), config.overcommit),
            path,
            node: config.node.clone(),
            notes: notes.clone(),
            state: Mutex::default(),
        };
        Ok(pools.into_iter().map(configured).collect())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The pool that is at the path right now. A disk that is mounted late is picked up here.
    pub fn pool(&self) -> Result<Arc<ServedPool>> {
        if let Some(pool) = self.pool_if_open() {
            return Ok(pool);
        }
        let mut state = self.state.lock();
        state.open.take_if(|pool| !pool.is_in_place());
        if let Some(pool) = &state.open {
            return Ok(pool.clone());
        }
        let pool = Arc::new(self.open(state.seen)?);
        *state = State { seen: Some(pool.id), open: Some(pool.clone()) };
        Ok(pool)
    }

    pub fn pool_if_open(&self) -> Option<Arc<ServedPool>> {
        let open = self.state.lock().open.clone();
        open.filter(|pool| pool.is_in_place())
    }

    fn open(&self, seen: Option<Uuid>) -> Result<ServedPool> {
        let name =
            format!("pool-{}.json", Uuid::new_v5(&Uuid::NAMESPACE_URL, self.path.as_os_str().as_encoded_bytes()));
        let expected = match &self.notes {
            Some(notes) => format::load::<Note>(notes, &name)?.map(|note| note.id),
            None => seen,
        };
        if let Some(expected) = expected {
            let found = Pool::id_at(&self.path)?;
            if found != Some(expected) {
                let problem = if found.is_some() { "belongs to another pool" } else { "is missing" };
                let cure = match &self.notes {
                    Some(notes) => format!("remove {}", notes.path().join(&name).display()),
                    None => "restart the driver".into(),
                };
                return Err(Error::Refused(format!(
                    "pool {} is not available: its {RESERVED} directory {problem}. Is the disk mounted? \
                     If it was mounted late, restart the driver's pod. \
                     To use what is there as a new pool, {cure}",
                    self.path.display()
                )));
            }
        }
        reserve_for_node(&self.path, &self.node)?;
        let pool = ServedPool::open(&self.path)?;
        // If these fail, the maintenance thread tries again and logs the reason.
        let _ = self.budget.policy.save(&pool);
        let _ = emergency_space::refill(&pool.reserved);
        if let (Some(notes), None) = (&self.notes, expected) {
            format::save(notes, &name, &Note { path: self.path.clone(), id: pool.id })?;
        }
        Ok(pool)
    }
}
