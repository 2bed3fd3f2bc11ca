//! What every backend must do, with real data.

use std::{
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
};

use crate::{backends::Backend, prelude::*};

/// Counts upwards, durably, in `first` and then in `second`. At any instant the first leads by one at most.
struct Load {
    committed: Arc<AtomicU64>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Load {
    fn start(directory: &Path) -> Self {
        let files = ["first", "second"].map(|name| fs::File::create(directory.join(name)).unwrap());
        let (committed, stop) = (Arc::<AtomicU64>::default(), Arc::<AtomicBool>::default());
        let (count, stopped) = (committed.clone(), stop.clone());
        let thread = thread::spawn(move || {
            for number in (1u64..).take_while(|_| !stopped.load(Ordering::SeqCst)) {
                for file in &files {
                    file.write_all_at(&number.to_le_bytes(), 0).and_then(|()| file.sync_data()).unwrap();
                }
                count.store(number, Ordering::SeqCst);
            }
        });
        Self { committed, stop, thread: Some(thread) }
    }

    /// Waits for one more round, and returns its number.
    fn advance(&self) -> u64 {
        let before = self.committed.load(Ordering::SeqCst);
        eventually(|| {
            Some(self.committed.load(Ordering::SeqCst)).filter(|now| *now > before).ok_or("the writer is stuck")
        })
    }

    fn read(directory: &Path) -> [u64; 2] {
        ["first", "second"].map(|name| u64::from_le_bytes(fs::read(directory.join(name)).unwrap().try_into().unwrap()))
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::SeqCst);
        if !thread::panicking() {
            self.thread.take().unwrap().join().unwrap();
        }
    }
}

async fn mounted(driver: &Driver, request: Claim, target: &str) -> (Volume, std::path::PathBuf) {
    let volume = driver.create(request).await.unwrap();
    let path = driver.publish(&volume, target).await.unwrap();
    (volume, path)
}

#[track_caller]
fn assert_limit(backend: Backend, directory: &Path, mebibytes: i64) {
    let written = write_as_pod(&directory.join("too-much"), mebibytes + 8);
    assert_eq!(written.is_err(), backend.is_limited(), "{written:?}");
    assert!(written.err().is_none_or(|error| error.contains("No space") || error.contains("uota")));
    // A full btrfs subvolume may lack the room to record a removal.
    eventually(|| fs::remove_file(directory.join("too-much")).inspect_err(|_| disk::sync(directory)));
    disk::sync(directory);
}

pub fn may_grow_mounted_ext4() -> bool {
    const CAP_SYS_RESOURCE: u64 = 1 << 24;
    let status = fs::read_to_string("/proc/self/status").unwrap();
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("CapEff:\t")).unwrap(), 16).unwrap()
        & CAP_SYS_RESOURCE
        != 0
}

pub async fn case_10_writing_past_the_size(backend: Backend) {
    let (driver, _disk) = backend.start();
    let (volume, path) = mounted(&driver, backend.claim("r", "a/b"), "target").await;
    assert_eq!(entries(&path), [""; 0]);
    assert_eq!(volume.volume_context["sizeEnforced"], backend.is_limited().to_string());
    assert!(volume.volume_context["sizeLimit"].starts_with(backend.limit), "{volume:?}");
    write_as_pod(&path.join("fits"), backend.mebibytes() / 2).unwrap();
    assert_limit(backend, &path, backend.mebibytes() / 2);

    let required = driver.create(backend.claim("required", "a/required").with("enforceSize", "required")).await;
    match backend.is_limited() {
        true => drop(required.unwrap()),
        false => assert_fails(required, Code::ResourceExhausted, "can set no limit"),
    }
    if backend.image.is_none() {
        let (never, path) =
            mounted(&driver, backend.claim("never", "a/never").with("enforceSize", "never"), "never").await;
        assert_eq!(never.volume_context["sizeLimit"], "none: enforceSize is never");
        write_as_pod(&path.join("more"), backend.mebibytes() + 8).unwrap();
    }
}

pub async fn case_12_growing_while_writing(backend: Backend) {
    let (mut driver, _disk) = backend.start();
    let (volume, path) = mounted(&driver, backend.claim("r", "a/b"), "target").await;
    let (larger, load) = (backend.mebibytes() + 100, Load::start(&path));
    load.advance();
    let grown = driver.expand(&volume, "target", larger * MIB).await;
    load.advance();
    drop(load);
    if backend.image == Some("ext4") && !may_grow_mounted_ext4() {
        say(
            "SKIPPED: this machine cannot grow a mounted ext4, so it grows at its next mount; tests/vm has the online case",
        );
        assert_fails(grown, Code::FailedPrecondition, "CAP_SYS_RESOURCE");
        driver.unpublish(&volume, "target").await.unwrap();
        driver.publish(&volume, "target").await.unwrap();
    } else {
        grown.unwrap();
    }
    assert_eq!(driver.expand(&volume, "target", larger * MIB).await.unwrap(), larger * MIB);
    driver.crash_and_restart();
    assert_eq!(driver.expand(&volume, "target", MIB).await.unwrap(), larger * MIB);
    write_as_pod(&path.join("more"), backend.mebibytes() + 8).unwrap();
    assert_limit(backend, &path, larger - backend.mebibytes() - 8);
}

pub async fn case_13_each_volume_has_its_own_usage(backend: Backend) {
    let (driver, _disk) = backend.start();
    for (name, mebibytes, files) in [("small", 2, 3), ("large", 12, 40)] {
        let (volume, path) = mounted(&driver, backend.claim(name, &format!("a/{name}")), name).await;
        disk::sync(&path);
        let empty = driver.stats(&volume, name).await.usage;
        write_as_pod(&path.join("file"), mebibytes).unwrap();
        fs::hard_link(path.join("file"), path.join("link")).unwrap();
        (1..files).for_each(|number| fs::write(path.join(number.to_string()), "").unwrap());
        disk::sync(&path);
        let stats = driver.stats(&volume, name).await;
        let [bytes, inodes] = stats.usage[..] else { panic!("{stats:?}") };
        assert_eq!(
            ((bytes.used - empty[0].used + MIB / 2) / MIB, inodes.used - empty[1].used),
            (mebibytes, files),
            "{stats:?}"
        );
        assert!(
            bytes.total <= volume.capacity_bytes && bytes.available <= bytes.total - bytes.used && inodes.available > 0,
            "{stats:?}"
        );
        assert!(!stats.volume_condition.unwrap().abnormal);
    }
}

pub async fn adoption_cuts_nothing(backend: Backend) {
    let (driver, _disk) = backend.start();
    let (first, path) = mounted(&driver, backend.claim("first", "a/b"), "target").await;
    write_as_pod(&path.join("kept"), 12).unwrap();
    driver.unpublish(&first, "target").await.unwrap();

    let small = |request| backend.claim(request, "a/b").bytes(8 * MIB);
    let (second, path) = mounted(&driver, small("second"), "target").await;
    write_as_pod(&path.join("more"), 4).unwrap();
    driver.unpublish(&second, "target").await.unwrap();
    if backend.image.is_some() {
        assert_eq!(second.capacity_bytes, first.capacity_bytes);
    } else if backend.is_limited() {
        assert_has(&second.volume_context["sizeLimit"], "none: its data takes 12");
        assert_fails(
            driver.create(small("strict").with("enforceSize", "required")).await,
            Code::FailedPrecondition,
            "its data takes 16",
        );
    }
    let other = if backend.image.is_some() { claim("other", "a/b") } else { claim("other", "a/b").image("ext4") };
    assert_fails(driver.create(other).await, Code::FailedPrecondition, "use a class that matches");

    let larger = backend.mebibytes() + 100;
    let (third, path) = mounted(&driver, backend.claim("third", "a/b").bytes(larger * MIB), "target").await;
    assert!(third.volume_context["sizeLimit"].starts_with(backend.limit));
    assert_eq!(fs::metadata(path.join("kept")).unwrap().len(), 12 << 20);
    write_as_pod(&path.join("again"), backend.mebibytes()).unwrap();
    assert_limit(backend, &path, 100 - 16);
}

pub async fn a_snapshot_under_load_restores_whole(backend: Backend) {
    let (mut driver, _disk) = backend.start();
    let (volume, path) = mounted(&driver, backend.claim("r", "a/b"), "source").await;
    tree::plant(&path.join("tree"));
    let (expected, load) = (tree::describe(&path.join("tree")), Load::start(&path));
    let committed = load.advance();
    let snapshot = driver.snapshot("s", &volume).await.unwrap();
    assert_eq!(driver.snapshot_with("atomic", &volume, "required").await.is_ok(), backend.is_atomic());
    load.advance();
    drop(load);

    fs::write(path.join("tree/linked"), "changed afterwards").unwrap();
    driver.unpublish(&volume, "source").await.unwrap();
    driver.delete(&volume).await.unwrap();
    purge(&driver);
    driver.crash_and_restart();
    assert_eq!(driver.snapshot("s", &volume).await.unwrap(), snapshot);

    let restore = || backend.claim("restored", "a/restored").restoring(&snapshot);
    assert_fails(driver.create(restore().bytes(MIB)).await, Code::OutOfRange, "at least the source's");
    let larger = backend.mebibytes() + 100;
    let (restored, path) = mounted(&driver, restore().bytes(larger * MIB), "restored").await;
    assert_eq!(restored.content_source, restore().0.volume_content_source);
    assert_eq!(driver.create(restore().bytes(larger * MIB)).await.unwrap(), restored);
    for snapshot in driver.snapshots().await {
        driver.delete_snapshot(&snapshot).await.unwrap();
    }
    await_removals(&driver);
    assert_eq!(entries(&driver.pool.join(".homelab/snapshots")), [""; 0]);

    // e2fsck makes lost+found.
    assert_eq!(
        entries(&path).into_iter().filter(|name| name != "lost+found").collect::<Vec<_>>(),
        ["first", "second", "tree"]
    );
    assert_eq!(tree::describe(&path.join("tree")), expected);
    let [first, second] = Load::read(&path);
    assert!(first >= committed && second >= committed);
    assert!(!backend.is_atomic() || first == second || first == second + 1, "{first} and {second}");
    write_as_pod(&path.join("more"), backend.mebibytes() + 8).unwrap();
    assert_limit(backend, &path, 100);
}

pub async fn a_clone_stands_beside_its_source(backend: Backend) {
    let (driver, _disk) = backend.start();
    let (source, path) = mounted(&driver, backend.claim("r", "a/b"), "source").await;
    tree::plant(&path);
    let (clone, copy) = mounted(&driver, backend.claim("clone", "a/clone").cloning(&source), "clone").await;
    assert_eq!(tree::describe(&copy), tree::describe(&path));
    fs::write(copy.join("linked"), "the clone's").unwrap();
    assert_eq!(fs::read_to_string(path.join("linked")).unwrap(), "one inode");
    assert_fails(driver.unpublish(&source, "clone").await, Code::FailedPrecondition, "something other");

    for (volume, target) in [(&source, "source"), (&clone, "clone")] {
        driver.unpublish(volume, target).await.unwrap();
        driver.delete(volume).await.unwrap();
    }
    purge(&driver);
    assert_eq!((driver.pool.join("a").exists(), disk::loop_devices_below(&driver.pool)), (false, vec![]));
}

pub async fn a_restore_sets_kept_data_aside(backend: Backend) {
    let (driver, _disk) = backend.start();
    let (old, path) = mounted(&driver, backend.claim("old", "a/b"), "target").await;
    fs::write(path.join("note"), "precious").unwrap();
    let snapshot = driver.snapshot("s", &old).await.unwrap();
    fs::write(path.join("later"), "").unwrap();
    let restore = || backend.claim("restore", "a/b").restoring(&snapshot);
    assert_fails(driver.create(restore()).await, Code::FailedPrecondition, "still mounted");
    driver.unpublish(&old, "target").await.unwrap();

    let restored = driver.create(restore()).await.unwrap();
    let aside = driver.pool.join("a/b+aside-1");
    assert_eq!((data(&restored), Path::new(&restored.volume_context["setAside"])), (data(&old), &*aside));
    driver.delete(&old).await.unwrap();
    assert_has(&crate::doctor::doctor(&driver.pool), &format!("set aside   {}", aside.display()));
    let (_, path) = mounted(&driver, backend.claim("later", "a/b"), "target").await;
    assert_eq!(entries(&path), ["note"]);

    fs::rename(aside, driver.pool.join("a/rescued")).unwrap();
    let (_, path) = mounted(&driver, backend.claim("rescued", "a/rescued"), "rescued").await;
    assert_eq!(entries(&path), ["later", "note"]);
}
