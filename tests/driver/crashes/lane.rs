//! One claim's life, as random steps. Like a sidecar, it repeats a step until that is acknowledged, and only then
//! counts on it.

use std::{error::Error, fmt::Debug, fs::File, io, os::unix::fs::FileExt, path::PathBuf};

use crate::prelude::*;

/// Not a panic, since anything can fail while the power goes.
type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Data is this many copies of one number, so that half a copy shows. New data is 0.
const PARTS: u64 = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Directory,
    Ext4,
    Raw,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Create { retain: bool },
    Restore,
    Delete,
    Write,
    Grow,
    Unpublish,
    Snapshot,
    DeleteSnapshot,
    Clone,
    DeleteClone,
    Undelete,
    Purge,
}

pub struct Lane {
    /// Of the claim, and of its mount.
    pub name: String,
    pub kind: Kind,
    random: fastrand::Rng,
    /// Counts the steps, and names what they make.
    number: u64,
    pending: Option<Step>,
    volume: Option<Volume>,
    retain: bool,
    published: bool,
    size: i64,
    clone: Option<Volume>,
    /// What is at the claim's path.
    data: Option<u64>,
    waiting: Option<u64>,
    aside: Vec<u64>,
    /// These two are oldest first.
    trash: Vec<u64>,
    snapshots: Vec<(Snapshot, u64)>,
}

fn same<T: Debug + PartialEq>(what: &str, found: T, expected: T) -> Outcome {
    if found == expected { Ok(()) } else { Err(format!("{what} is {found:?}, not {expected:?}").into()) }
}

fn names(folder: &Path) -> Outcome<Vec<PathBuf>> {
    if !folder.try_exists()? {
        return Ok(Vec::new());
    }
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

impl Lane {
    pub fn new(number: usize, kind: Kind, random: fastrand::Rng) -> Self {
        Self {
            name: format!("v{number}"),
            kind,
            random,
            number: 1,
            pending: None,
            volume: None,
            retain: false,
            published: false,
            size: 16 * MIB,
            clone: None,
            data: None,
            waiting: None,
            aside: Vec::new(),
            trash: Vec::new(),
            snapshots: Vec::new(),
        }
    }

    pub fn is_published(&self) -> bool {
        self.published
    }

    pub fn lose_mount(&mut self) {
        self.published = false;
    }

    pub fn volume_ids(&self) -> impl Iterator<Item = String> {
        self.volume.iter().chain(&self.clone).map(|volume| volume.volume_id.clone())
    }

    pub fn snapshots(&self) -> impl Iterator<Item = Snapshot> {
        self.snapshots.iter().map(|(snapshot, _)| snapshot.clone())
    }

    pub async fn advance(&mut self, driver: &Driver) -> Outcome {
        let (held, retain) = (self.volume.is_some(), self.random.u8(..4) == 0);
        let steps = [
            (Step::Create { retain }, !self.published),
            (Step::Restore, !self.published && !self.snapshots.is_empty()),
            (Step::Delete, held && !self.published),
            (Step::Write, held),
            (Step::Grow, held && self.kind != Kind::Ext4),
            (Step::Unpublish, held),
            (Step::Unpublish, self.published),
            (Step::Snapshot, held && self.snapshots.len() < 3),
            (Step::DeleteSnapshot, self.snapshots.len() > 1),
            (Step::Clone, held && self.clone.is_none()),
            (Step::DeleteClone, self.clone.is_some()),
            (Step::Undelete, !self.trash.is_empty() && self.waiting.is_none() && !self.published),
            (Step::Purge, self.trash.len() > 2),
        ];
        let possible: Vec<_> = steps.into_iter().filter_map(|(step, possible)| possible.then_some(step)).collect();
        let step = self.random.choice(possible).unwrap();
        self.take(driver, step).await
    }

    /// Finishes the step that was cut short, and checks all that was ever acknowledged.
    pub async fn settle(&mut self, driver: &Driver) -> Outcome {
        if let Some(step) = self.pending {
            self.take(driver, step).await?;
        }
        for volume in self.volume.iter().chain(&self.clone) {
            same("the condition", &*driver.condition(volume).await?.message, "healthy")?;
        }
        let path = driver.pool.join("a").join(&self.name);
        self.expect("the data", path.try_exists()?.then_some(path), self.data)?;
        self.expect("what waits", self.kept_in(driver, "waiting")?, self.waiting)?;
        self.expect("the trash", self.kept_in(driver, "trash")?, self.trash.clone())?;
        self.expect("what was set aside", self.set_aside(driver)?, self.aside.clone())?;
        for (snapshot, data) in &self.snapshots {
            self.expect("a snapshot", [driver.pool.join(".homelab/snapshots").join(&snapshot.snapshot_id)], [*data])?;
        }
        if self.published {
            same("the mounted data", Some(self.read(&driver.path(&self.name))?), self.data)?;
        }
        Ok(())
    }

    /// Mounts each snapshot once, and deletes everything. What the driver did not know as its own would stay.
    pub async fn wind_up(&mut self, driver: &Driver) -> Outcome {
        let mut steps = vec![Step::Unpublish, Step::Create { retain: false }, Step::Unpublish];
        steps.extend(
            self.snapshots.iter().flat_map(|_| [Step::Restore, Step::Write, Step::Unpublish, Step::DeleteSnapshot]),
        );
        steps.extend([Step::Write, Step::Unpublish, Step::DeleteClone, Step::Delete]);
        for step in steps {
            self.take(driver, step).await?;
        }
        Ok(())
    }

    pub fn clear_aside(&mut self, driver: &Driver) {
        for path in self.set_aside(driver).unwrap() {
            fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).unwrap();
        }
        disk::sync(&driver.pool);
        self.aside.clear();
    }

    async fn take(&mut self, driver: &Driver, step: Step) -> Outcome {
        self.pending = Some(step);
        let outcome = self.attempt(driver, step).await;
        outcome.map_err(|error| format!("{} ({:?}), step {}, {step:?}: {error}", self.name, self.kind, self.number))?;
        (self.pending, self.number) = (None, self.number + 1);
        Ok(())
    }

    async fn attempt(&mut self, driver: &Driver, step: Step) -> Outcome {
        match (step, self.volume.clone()) {
            (Step::Create { retain }, _) => {
                let request = self.request("").with("reclaimPolicy", if retain { "Retain" } else { "Delete" });
                self.install(driver.create(request).await?, retain, None);
            }
            (Step::Restore, _) => {
                let (snapshot, data) = self.snapshots[0].clone();
                self.install(driver.create(self.request("").restoring(&snapshot)).await?, false, Some(data));
            }
            (Step::Delete, Some(volume)) => {
                driver.delete(&volume).await?;
                self.volume = None;
                self.trash.extend(self.data.take_if(|_| !self.retain));
            }
            (Step::Write, Some(volume)) => {
                let path = self.publish(driver, &volume).await?;
                // An earlier try may have got some of the way.
                if self.data != Some(self.number) {
                    same("the data before a write", Some(self.read(&path)?), self.data)?;
                    self.data = Some(self.number);
                }
                self.write(&path)?;
            }
            (Step::Grow, Some(volume)) => {
                self.publish(driver, &volume).await?;
                same("the size", driver.expand(&volume, &self.name, self.size + 4096).await?, self.size + 4096)?;
                self.size += 4096;
            }
            (Step::Unpublish, Some(volume)) => {
                driver.unpublish(&volume, &self.name).await?;
                self.published = false;
            }
            (Step::Snapshot, Some(volume)) => {
                let snapshot = driver.snapshot(&format!("{}-{}", self.name, self.number), &volume).await?;
                self.snapshots.extend(self.data.map(|data| (snapshot, data)));
            }
            (Step::DeleteSnapshot, _) => {
                driver.delete_snapshot(&self.snapshots[0].0).await?;
                self.snapshots.remove(0);
            }
            (Step::Clone, Some(volume)) => {
                let clone = driver.create(self.request("-clone").cloning(&volume)).await?;
                self.expect("the clone", [data(&clone)], self.data)?;
                self.clone = Some(clone);
            }
            (Step::DeleteClone, _) => {
                if let Some(clone) = &self.clone {
                    driver.delete(clone).await?;
                }
                self.clone = None;
            }
            (Step::Undelete, _) => {
                if self.kept_in(driver, "waiting")?.is_empty() {
                    driver.ask(&format!("trash restore a/{}", self.name))?;
                }
                self.waiting = self.trash.pop();
            }
            (Step::Purge, _) => {
                for name in [self.name.clone(), format!("{}-clone", self.name)] {
                    match driver.ask(&format!("trash purge --all a/{name}")) {
                        Err(error) if !error.contains("the trash has nothing") => return Err(error.into()),
                        _ => {}
                    }
                }
                self.trash.clear();
            }
            (_, None) => {}
        }
        Ok(())
    }

    fn request(&self, suffix: &str) -> Claim {
        let request = claim(&format!("{}-{}", self.name, self.number), &format!("a/{}{suffix}", self.name));
        match self.kind {
            Kind::Directory => request.bytes(self.size),
            Kind::Ext4 => request.bytes(self.size).image("ext4"),
            Kind::Raw => request.bytes(self.size).image("raw"),
        }
    }

    fn install(&mut self, volume: Volume, retain: bool, copied: Option<u64>) {
        let mut found = [copied, self.waiting.take(), self.data.take()].into_iter().flatten();
        (self.data, self.volume, self.retain) = (found.next().or(Some(0)), Some(volume), retain);
        self.aside.extend(found);
    }

    async fn publish(&mut self, driver: &Driver, volume: &Volume) -> Outcome<PathBuf> {
        let access = if self.kind == Kind::Raw { block() } else { capability(Mode::SingleNodeMultiWriter, &[]) };
        let path = driver.publish_as(volume, &self.name, access, false).await?;
        self.published = true;
        Ok(path)
    }

    fn write(&self, to: &Path) -> io::Result<()> {
        for part in 0..PARTS {
            let (path, at) =
                if self.kind == Kind::Raw { (to.into(), part << 16) } else { (to.join(part.to_string()), 0) };
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            file.write_all_at(&self.number.to_le_bytes(), at)?;
            file.sync_all()?;
        }
        File::open(to)?.sync_all()
    }

    fn read(&self, from: &Path) -> Outcome<u64> {
        if self.kind != Kind::Raw && names(from)?.iter().all(|path| path.ends_with("lost+found")) {
            return Ok(0);
        }
        let mut parts = Vec::new();
        for part in 0..PARTS {
            let (path, at) =
                if self.kind == Kind::Raw { (from.into(), part << 16) } else { (from.join(part.to_string()), 0) };
            let mut bytes = [0; 8];
            File::open(path)?.read_exact_at(&mut bytes, at)?;
            parts.push(u64::from_le_bytes(bytes));
        }
        same(&from.display().to_string(), &parts[..], &[parts[0]; PARTS as usize]).map(|()| parts[0])
    }

    /// What is in an ext4 image shows only when it is mounted, so those are only counted here.
    fn expect(
        &self,
        what: &str,
        paths: impl IntoIterator<Item = PathBuf>,
        data: impl IntoIterator<Item = u64>,
    ) -> Outcome {
        let readable = self.kind != Kind::Ext4;
        let found =
            paths.into_iter().map(|path| if readable { self.read(&path) } else { Ok(fs::metadata(path).map(|_| 0)?) });
        let (mut found, mut expected) = (
            found.collect::<Outcome<Vec<_>>>()?,
            data.into_iter().map(|data| data * u64::from(readable)).collect::<Vec<_>>(),
        );
        found.sort();
        expected.sort();
        same(&format!("{what} of {}", self.name), found, expected)
    }

    /// This claim's data in the trash, or waiting for it.
    fn kept_in(&self, driver: &Driver, folder: &str) -> Outcome<Vec<PathBuf>> {
        let mut own = Vec::new();
        for path in names(&driver.pool.join(".homelab").join(folder))?.into_iter().filter(|it| it.extension().is_none())
        {
            match fs::read_to_string(path.with_extension("json")) {
                Ok(note) if note.contains(&format!("\"name\":\"{}\"", self.name)) => own.push(path),
                // Another lane's entry may have left since it was listed.
                Err(error) if path.try_exists()? => return Err(error.into()),
                _ => {}
            }
        }
        Ok(own)
    }

    fn set_aside(&self, driver: &Driver) -> Outcome<Vec<PathBuf>> {
        let start = format!("/{}+aside-", self.name);
        Ok(names(&driver.pool.join("a"))?.into_iter().filter(|path| path.to_string_lossy().contains(&start)).collect())
    }
}
