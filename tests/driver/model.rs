//! Random sequences of calls, stale and repeated ones too, against a model that knows only who has which data.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*, sample::Index};

use crate::prelude::*;

#[derive(Clone, Debug)]
enum Call {
    Create { name: &'static str, reuse: bool, retain: bool, source: Option<(bool, Index)> },
    Retry(Index),
    Delete(Index),
    Snapshot(Index),
    DeleteSnapshot(Index),
    Undelete(&'static str),
    Restart,
}

fn call() -> impl Strategy<Value = Call> {
    let (name, index) = (|| prop_oneof![Just("x"), Just("y")], any::<Index>);
    let source = prop::option::weighted(0.3, (any::<bool>(), index()));
    prop_oneof![
        8 => (name(), prop::bool::weighted(0.7), prop::bool::weighted(0.3), source)
            .prop_map(|(name, reuse, retain, source)| Call::Create { name, reuse, retain, source }),
        2 => index().prop_map(Call::Retry),
        7 => index().prop_map(Call::Delete),
        3 => index().prop_map(Call::Snapshot),
        1 => index().prop_map(Call::DeleteSnapshot),
        3 => name().prop_map(Call::Undelete),
        1 => Just(Call::Restart),
    ]
}

/// Every holder adds its request's name to one file, so a text stands for the data and its whole history.
#[derive(Default)]
struct Model {
    /// By name in the namespace's folder.
    data: BTreeMap<String, String>,
    /// By the same names, the place in `issued` of the holder.
    holders: BTreeMap<String, usize>,
    issued: Vec<Issued>,
    /// With their data, unless they were deleted.
    snapshots: Vec<(Snapshot, Option<String>)>,
    /// With the claim's name, oldest first.
    trash: Vec<(&'static str, String)>,
    waiting: BTreeMap<&'static str, String>,
}

struct Issued {
    request: Claim,
    volume: Volume,
    name: &'static str,
    path: String,
    retain: bool,
}

fn history(volume: &Path) -> String {
    fs::read_to_string(volume.join("history")).unwrap()
}

impl Model {
    /// One of the last few, which are the likeliest to exist.
    fn pick(&self, index: Index) -> Option<(&Issued, Option<String>)> {
        let number = self.issued.len().checked_sub(1 + index.index(4))?;
        let issued = &self.issued[number];
        Some((issued, (self.holders.get(&issued.path) == Some(&number)).then(|| self.data[&issued.path].clone())))
    }

    async fn apply(&mut self, driver: &mut Driver, call: Call) {
        match call {
            Call::Create { name, reuse, retain, source } => self.create(driver, name, reuse, retain, source).await,
            Call::Retry(index) => match self.pick(index) {
                Some((issued, Some(_))) => {
                    assert_eq!(driver.create(issued.request.clone()).await.unwrap(), issued.volume)
                }
                Some((issued, None)) => {
                    assert_eq!(driver.condition(&issued.volume).await.unwrap_err().code(), Code::NotFound)
                }
                None => {}
            },
            Call::Delete(index) => {
                let Some((issued, held)) = self.pick(index) else { return };
                driver.delete(&issued.volume).await.unwrap();
                let (path, name, retain) = (issued.path.clone(), issued.name, issued.retain);
                if held.is_some() && self.holders.remove(&path).is_some() && !retain {
                    self.trash.extend(self.data.remove(&path).map(|data| (name, data)));
                }
            }
            Call::Snapshot(index) => {
                let Some((issued, held)) = self.pick(index) else { return };
                match (driver.snapshot(&format!("s{}", self.snapshots.len()), &issued.volume).await, held) {
                    (taken, None) => assert_fails(taken, Code::NotFound, "not on this node"),
                    (taken, held) => self.snapshots.push((taken.unwrap(), held)),
                }
            }
            Call::DeleteSnapshot(index) if !self.snapshots.is_empty() => {
                let (snapshot, data) = index.get_mut(&mut self.snapshots);
                driver.delete_snapshot(snapshot).await.unwrap();
                *data = None;
            }
            Call::DeleteSnapshot(_) => {}
            Call::Undelete(name) => {
                let newest = self.trash.iter().rposition(|(of, _)| *of == name);
                let expected = newest.filter(|_| !self.waiting.contains_key(name));
                assert_eq!(driver.ask(&format!("trash restore a/{name}")).is_ok(), expected.is_some());
                self.waiting.extend(expected.map(|position| self.trash.remove(position)));
            }
            Call::Restart => driver.crash_and_restart(),
        }
    }

    async fn create(
        &mut self,
        driver: &Driver,
        name: &'static str,
        reuse: bool,
        retain: bool,
        source: Option<(bool, Index)>,
    ) {
        let id = format!("r{}", self.issued.len());
        let request = claim(&id, &format!("a/{name}")).with("reuseExisting", &reuse.to_string());
        let request = request.with("reclaimPolicy", if retain { "Retain" } else { "Delete" });
        let (request, copied) = match source {
            Some((true, index)) if !self.snapshots.is_empty() => {
                let (snapshot, data) = index.get(&self.snapshots);
                (request.restoring(snapshot), Some(data.clone()))
            }
            // A claim cannot name itself as its source.
            Some((false, index)) if let Some((issued, held)) = self.pick(index).filter(|(it, _)| it.name != name) => {
                (request.cloning(&issued.volume), Some(held))
            }
            _ => (request, None),
        };
        let created = driver.create(request.clone()).await;
        if copied == Some(None) {
            return assert_fails(created, Code::NotFound, "not on this node");
        }
        let mut paths = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}+{number}")));
        let path = paths.find(|path| reuse || !self.data.contains_key(path)).unwrap();
        // The first of these is what the claim gets, and the others are set aside.
        let found = [copied.flatten(), self.waiting.remove(name), self.data.remove(&path)];
        let (mut found, volume) = (found.into_iter().flatten(), created.unwrap());
        self.data.insert(path.clone(), found.next().unwrap_or_default() + &id);
        for aside in found {
            let mut names = (1..).map(|number| format!("{path}+aside-{number}"));
            self.data.insert(names.find(|name| !self.data.contains_key(name)).unwrap(), aside);
        }
        assert_eq!(data(&volume), driver.pool.join("a").join(&path));
        let file = data(&volume).join("history");
        fs::write(&file, fs::read_to_string(&file).unwrap_or_default() + &id).unwrap();
        if let Some(former) = self.holders.insert(path.clone(), self.issued.len()) {
            assert_fails(driver.create(self.issued[former].request.clone()).await, Code::AlreadyExists, "adopted");
        }
        self.issued.push(Issued { request, volume, name, path, retain });
    }

    async fn check(&self, driver: &Driver) {
        let held = |folder: &str| -> BTreeMap<_, _> {
            let folder = driver.pool.join(folder);
            let names = if folder.exists() { entries(&folder) } else { Vec::new() };
            names
                .into_iter()
                .filter(|name| !name.ends_with(".json"))
                .map(|name| (name.clone(), history(&folder.join(name))))
                .collect()
        };
        assert_eq!(held("a"), self.data);
        assert!(held(".homelab/trash").values().eq(self.trash.iter().map(|(_, data)| data)));
        let snapshots = self.snapshots.iter().filter_map(|(it, data)| Some((it.snapshot_id.clone(), data.clone()?)));
        assert_eq!(held(".homelab/snapshots"), snapshots.collect());
        assert!(driver.snapshots().await.iter().map(|it| &it.snapshot_id).eq(held(".homelab/snapshots").keys()));
        let mut ids: Vec<_> =
            self.holders.values().map(|number| self.issued[*number].volume.volume_id.clone()).collect();
        ids.sort();
        assert_eq!(driver.list(0, "").await.unwrap().0, ids);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, max_shrink_iters: 200, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_sequence_of_calls_matches_the_model(calls in vec(call(), 1..50)) {
        block_on(async {
            let (mut driver, mut model) = (Driver::plain(), Model::default());
            for call in calls {
                model.apply(&mut driver, call).await;
                model.check(&driver).await;
            }
        });
    }
}
