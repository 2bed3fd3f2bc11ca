use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use nix::sys::fanotify::{EventFFlags, Fanotify, InitFlags, MarkFlags, MaskFlags};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::prelude::*;

/// Holds up every write to a loop filesystem of the test's, until dropped.
struct Frozen<'a>(&'a Path);

impl<'a> Frozen<'a> {
    fn new(pool: &'a Path) -> Self {
        assert_eq!(disk::mounts_at(pool).len(), 1);
        run(Command::new("fsfreeze").arg("--freeze").arg(pool));
        Self(pool)
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        run(Command::new("fsfreeze").arg("--unfreeze").arg(self.0));
    }
}

/// Holds up whoever opens this one file, until it is dropped. The rest of the pool goes on answering.
fn hold_up_readers(file: &Path) -> Fanotify {
    let group = Fanotify::init(InitFlags::FAN_CLASS_CONTENT | InitFlags::FAN_CLOEXEC, EventFFlags::O_RDONLY).unwrap();
    group.mark(MarkFlags::FAN_MARK_ADD, MaskFlags::FAN_OPEN_PERM, CWD, Some(file)).unwrap();
    group
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_long_copy_outlasts_its_caller_and_is_not_served_until_whole() {
    let (driver, _disk) = Driver::on_disk();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    let other = driver.create(claim("other", "a/other")).await.unwrap();
    let clone = || driver.create(claim("clone", "a/clone").cloning(&volume));
    let held_up = hold_up_readers(&data(&volume).join("note"));
    let both = async { tokio::join!(driver.snapshot("s", &volume), clone()) };
    assert!(tokio::time::timeout(Duration::from_secs(1), both).await.is_err());

    let (snapshot, cloned) = tokio::join!(driver.snapshot("s", &volume), clone());
    assert_fails(snapshot, Code::Aborted, "still running");
    assert_fails(cloned, Code::Aborted, "still running");
    assert_fails(driver.delete(&volume).await, Code::Aborted, "a copy of it is being made");
    assert_eq!((driver.snapshots().await.len(), driver.list(0, "").await.unwrap().0.len()), (0, 2));
    driver.publish(&other, "other").await.unwrap();
    driver.publish(&volume, "source").await.unwrap();

    drop(held_up);
    becomes(true, || driver.pool.join("a/clone/note").exists() && driver.log().contains("took a snapshot"));
    assert_note(&data(&clone().await.unwrap()));
    assert_eq!([driver.snapshot("s", &volume).await.unwrap()], *driver.snapshots().await);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_failure_that_nobody_heard_goes_to_the_next_retry() {
    let (driver, _disk) = Driver::on_disk();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let large = data(&volume).join("large");
    fs::write(&large, vec![1; 150 << 20]).unwrap();
    let frozen = Frozen::new(&driver.pool);
    assert!(tokio::time::timeout(Duration::from_secs(1), driver.snapshot("s", &volume)).await.is_err());
    tokio::time::sleep(Duration::from_millis(200)).await;
    drop(frozen);
    becomes(true, || driver.log().contains("after its caller left"));
    fs::remove_file(large).unwrap();
    assert_fails(driver.snapshot("s", &volume).await, Code::ResourceExhausted, "the copy needs 150Mi");
    await_removals(&driver);
    driver.snapshot("s", &volume).await.unwrap();
}

#[tokio::test]
async fn a_crash_finishes_a_copy_that_has_a_record_and_discards_any_other() {
    let mut driver = Driver::plain();
    let source = with_note(&driver, claim("r", "a/b")).await;
    let snapshot = driver.snapshot("s", &source).await.unwrap();
    let clone = driver.create(claim("clone", "a/clone").cloning(&source)).await.unwrap();
    driver.stop(Signal::SIGKILL);
    // As it is just before the last step of each, and in the middle of a third.
    let incoming = driver.pool.join(".homelab/incoming");
    fs::rename(data(&clone), incoming.join(&clone.volume_id)).unwrap();
    fs::rename(
        driver.pool.join(".homelab/snapshots").join(&snapshot.snapshot_id),
        incoming.join(&snapshot.snapshot_id),
    )
    .unwrap();
    fs::create_dir_all(incoming.join("draft-1/half")).unwrap();
    driver.start();
    assert_eq!(entries(&incoming), [""; 0]);
    assert_note(&data(&clone));
    assert_note(&data(&driver.create(claim("restore", "a/restore").restoring(&snapshot)).await.unwrap()));
    await_removals(&driver);
}

#[tokio::test]
async fn a_pod_that_swaps_entries_cannot_lead_a_copy_out_of_its_volume() {
    let driver = Driver::plain();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let (top, outside) = (data(&volume), driver.path("outside"));
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("file"), "not the pod's").unwrap();
    fs::create_dir(top.join("folder")).unwrap();
    fs::write(top.join("folder/file"), "own").unwrap();
    fs::write(top.join("file"), "own").unwrap();
    symlink(&outside, top.join("folder-link")).unwrap();
    symlink(outside.join("file"), top.join("file-link")).unwrap();
    // Opening this would hang the copy.
    rustix::fs::mknodat(CWD, top.join("fifo"), rustix::fs::FileType::Fifo, 0o600.into(), 0).unwrap();

    static DONE: AtomicBool = AtomicBool::new(false);
    let pod = std::thread::spawn(move || {
        while !DONE.load(Ordering::Relaxed) {
            for (one, other) in [("folder", "folder-link"), ("file", "file-link"), ("file", "fifo")] {
                renameat_with(CWD, top.join(one), CWD, top.join(other), RenameFlags::EXCHANGE).unwrap();
            }
        }
    });
    for number in 0..40 {
        driver.snapshot(&format!("s{number}"), &volume).await.unwrap();
    }
    DONE.store(true, Ordering::Relaxed);
    pod.join().unwrap();
    let holding =
        |text| attempt(Command::new("grep").args(["-rlx", text]).arg(driver.pool.join(".homelab/snapshots")), "");
    assert!(holding("own").is_ok() && holding("not the pod's").is_err());
}

#[tokio::test]
async fn snapshots_are_listed_in_pages_and_by_source() {
    let driver = Driver::plain();
    let (one, two) =
        (driver.create(claim("one", "a/one")).await.unwrap(), driver.create(claim("two", "a/two")).await.unwrap());
    for number in 0..6 {
        driver.snapshot(&format!("s{number}"), if number == 0 { &two } else { &one }).await.unwrap();
    }
    let mut request =
        ListSnapshotsRequest { max_entries: 2, source_volume_id: one.volume_id.clone(), ..Default::default() };
    let mut seen = Vec::new();
    for size in [2, 2, 1] {
        let page = driver.controller().list_snapshots(request.clone()).await.unwrap().into_inner();
        assert_eq!((page.entries.len(), page.next_token.is_empty()), (size, size == 1));
        seen.extend(page.entries.into_iter().filter_map(|entry| entry.snapshot));
        request.starting_token = page.next_token;
    }
    let mut expected = driver.snapshots().await;
    expected.retain(|snapshot| snapshot.source_volume_id == one.volume_id);
    assert_eq!(seen, expected);
    assert_fails(driver.snapshot_with("bad", &one, "yes").await, Code::InvalidArgument, "allowed are auto, required");
    assert_fails(
        driver.create(claim("image", "a/image").image("ext4").restoring(&seen[0])).await,
        Code::InvalidArgument,
        "is a directory",
    );
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_subvolume_that_a_pod_made_is_copied_too() {
    let (driver, _disk) = Driver::on(Format::Btrfs, 512, &[]);
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    run(Command::new("btrfs").args(["subvolume", "create"]).arg(data(&volume).join("inner")));
    fs::write(data(&volume).join("inner/note"), "precious").unwrap();
    assert_fails(driver.snapshot_with("s", &volume, "required").await, Code::FailedPrecondition, "file by file");
    // A clone may ask for less than its source got.
    let clone = driver.create(claim("clone", "a/clone").bytes(MIB).cloning(&volume)).await.unwrap();
    assert_eq!(clone.capacity_bytes, GIB);
    driver.delete(&volume).await.unwrap();
    purge(&driver);
    assert_note(&data(&clone).join("inner"));
}
