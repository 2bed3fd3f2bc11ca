//! Lets async code call the store, in such a way that a call waits only for its own pool.
//!
//! A call's [`Route`] is worked out from memory, and names the pools that the call may touch. Each route has a fixed
//! number of threads, and further calls wait without one. While a call waits or runs, its pools are probed, and its
//! caller gets an error as soon as one of them is hung. Work that has begun goes on, and finishes when the pool answers
//! again, so the caller's retry finds it done.
//!
//! To run a closure on one pool with this protection, use [`Store::on_pool`].

use std::{
    collections::HashMap,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::spawn_blocking, time::sleep};

use super::{ConfiguredPool, NewVolume, Store, watchdog::TICK};
use crate::{
    error::{Error, Result},
    model::{SnapshotId, Source, VolumeId},
    pool::ServedPool,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    kind: Kind,
    /// Positions in the store's list of pools, sorted.
    pools: Vec<usize>,
}

/// Each kind of call has threads of its own, so that long copies do not keep pods from starting and ending.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Short,
    Copy,
    /// An unmount, which is tried on a hung pool too, because a directory's needs no answer from it.
    Unmount,
    /// The readiness check, which a pool that is only busy must pass.
    Check,
}

impl Kind {
    fn threads(self) -> usize {
        match self {
            Self::Short => 16,
            Self::Copy | Self::Unmount => 8,
            Self::Check => 1,
        }
    }
}

/// The threads that each route has free.
#[derive(Default)]
pub(super) struct Threads(Mutex<HashMap<Route, Arc<Semaphore>>>);

impl Store {
    /// The route of a call on a volume or a snapshot that exists already.
    pub fn route_to(&self, subject: Source) -> Route {
        self.route(Kind::Short, self.homes(subject))
    }

    pub fn route_to_location(&self, location: Option<&Path>) -> Result<Route> {
        Ok(self.route(Kind::Short, [self.locate(location)?.0]))
    }

    pub fn route_to_unpublish(&self, id: VolumeId) -> Route {
        self.route(Kind::Unmount, self.homes(Source::Volume(id)))
    }

    pub fn route_to_create(&self, new: &NewVolume) -> Result<Route> {
        let target = self.locate(new.parameters.location.as_deref())?.0;
        // The retry of a copy that has been made no longer needs its source.
        Ok(match new.source.filter(|_| self.earlier(&new.request).is_none()) {
            Some(source) => self.route(Kind::Copy, self.homes(source).into_iter().chain([target])),
            None => self.route(Kind::Short, [target]),
        })
    }

    pub fn route_to_snapshot(&self, request: &str, source: VolumeId) -> Route {
        let earlier = self.known_homes(Source::Snapshot(SnapshotId::of(request)));
        let source = Source::Volume(source);
        let from = if earlier.is_empty() { self.homes(source) } else { self.known_homes(source) };
        self.route(Kind::Copy, earlier.into_iter().chain(from))
    }

    fn route<'a>(&self, kind: Kind, pools: impl IntoIterator<Item = &'a Arc<ConfiguredPool>>) -> Route {
        let paths: Vec<_> = pools.into_iter().map(|configured| configured.path()).collect();
        Route {
            kind,
            pools: (0..self.pools.len()).filter(|&index| paths.contains(&self.pools[index].path())).collect(),
        }
    }

    /// Runs `work`, which may touch only the pools of its route.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        route: Route,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if route.kind != Kind::Unmount {
            route.pools.iter().try_for_each(|&index| self.pools[index].watchdog.check())?;
        }
        let all = || Arc::new(Semaphore::new(route.kind.threads()));
        let (threads, store) = (self.threads.0.lock().entry(route.clone()).or_insert_with(all).clone(), self.clone());
        let call = async move {
            let permit = threads.acquire_owned().await;
            let finished = spawn_blocking(move || {
                let _permit = permit;
                work(&store)
            });
            finished.await.map_err(|cause| Error::Unavailable(format!("the call did not finish: {cause}")))?
        };
        let watch = async {
            let started = Instant::now();
            if route.kind == Kind::Unmount {
                sleep(Duration::from_secs(1)).await;
            }
            loop {
                sleep(TICK).await;
                let check = |&index: &usize| self.pools[index].watchdog.check_on_behalf_of(started);
                if let Err(error) = route.pools.iter().try_for_each(check) {
                    return error;
                }
            }
        };
        tokio::select! {
            biased;
            outcome = call => outcome,
            hung = watch => Err(hung),
        }
    }

    /// Runs `work` for a request, on one of the threads of the pool that its class names.
    pub async fn for_request<T: Send + 'static>(
        self: &Arc<Self>,
        new: &NewVolume,
        work: impl FnOnce(&Self, &NewVolume) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (route, new) = (self.route_to_location(new.parameters.location.as_deref())?, new.clone());
        self.run(route, move |store| work(store, &new)).await
    }

    /// Runs `work` on the pool that `path` is in, on one of that pool's threads. It fails within seconds if the pool is
    /// hung, and at once if that is known already or the pool is away.
    pub async fn on_pool<T: Send + 'static>(
        self: &Arc<Self>,
        path: &Path,
        work: impl FnOnce(&Arc<ServedPool>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let configured = self.locate(Some(path))?.0.clone();
        self.run(self.route(Kind::Short, [&configured]), move |_| work(&configured.pool()?)).await
    }

    /// Fails with the reason if any pool is unusable.
    pub async fn check_pools(self: &Arc<Self>) -> Result<()> {
        for configured in &self.pools {
            let (route, configured) = (self.route(Kind::Check, [configured]), configured.clone());
            // The space is read because a filesystem on a server may answer all else from its caches.
            self.run(route, move |_| configured.pool()?.root.space().map(drop)).await?;
        }
        Ok(())
    }

    /// Waits until no call is running, except on pools that are hung.
    pub async fn finish_calls(&self) {
        let started = Instant::now();
        let is_working = |(route, threads): (&Route, &Arc<Semaphore>)| {
            threads.available_permits() < route.kind.threads()
                && route.pools.iter().all(|&index| self.pools[index].watchdog.check_on_behalf_of(started).is_ok())
        };
        while self.threads.0.lock().iter().any(is_working) {
            sleep(Duration::from_millis(20)).await;
        }
    }
}
