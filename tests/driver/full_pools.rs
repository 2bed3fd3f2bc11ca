//! Pools that are out of inodes, too small for a copy, or on kubelet's disk.

use std::{io::Write, path::PathBuf, process::Stdio};

use crate::prelude::*;

/// Starts a driver on an ext4 of 64 MiB that has few inodes.
fn with_few_inodes(args: &[&str]) -> Driver {
    disk::enter_private_namespace();
    let mut driver = Driver::prepare();
    run(Command::new("mkfs.ext4").args(["-q", "-m0", "-b4096", "-N1024"]).arg(driver.path("disk.img")).arg("64M"));
    run(Command::new("mount").arg("-oloop").arg(driver.path("disk.img")).arg(&driver.pool));
    driver.extra_args.extend(args.iter().map(|&arg| arg.into()));
    driver.start();
    driver
}

/// Makes empty files in a pool of [`with_few_inodes`] until only this many inodes are free.
fn take_inodes(folder: &Path, left: u64) {
    for number in entries(folder).len()..2048 {
        if rustix::fs::statvfs(folder).unwrap().f_ffree <= left {
            return;
        }
        let _ = fs::File::create(folder.join(number.to_string()));
    }
    panic!("{} has too many inodes", folder.display());
}

/// Makes a folder beside the pool with `count` files of this size.
fn outside(driver: &Driver, name: &str, count: usize, bytes: usize) -> PathBuf {
    let folder = driver.path(name);
    fs::create_dir(&folder).unwrap();
    (0..count).for_each(|number| fs::write(folder.join(number.to_string()), vec![1; bytes]).unwrap());
    folder
}

fn archive_of(folder: &Path) -> PathBuf {
    let archive = folder.with_extension("tar");
    run(Command::new("tar").arg("-cf").arg(&archive).arg("-C").arg(folder).arg("."));
    archive
}

fn import_file(driver: &Driver, claim: &str, archive: &Path) -> Result<(), String> {
    let output =
        driver.cli(&format!("import --claim {claim}")).stdin(fs::File::open(archive).unwrap()).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

fn take_in(driver: &Driver, folder: &Path) -> Result<String, String> {
    driver.ask(&format!("take-in --from {} --claim a/taken", folder.display()))
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn claims_return_and_grow_on_a_pool_without_a_free_inode_or_block() {
    for lacks_inodes in [true, false] {
        let driver = with_few_inodes(&["--purge-trash-when-short=false"]);
        let hog = driver.create(claim("hog", "a/hog")).await.unwrap();
        with_note(&driver, claim("first", "a/kept")).await;
        discard(&driver, "b/restored", 0).await;
        driver.ask("trash restore b/restored").unwrap();
        let exhaust = || if lacks_inodes { take_inodes(&data(&hog), 0) } else { disk::fill(&data(&hog)) };

        exhaust();
        assert_fails(driver.create(claim("new", "a/new")).await, Code::ResourceExhausted, "No space left");
        let kept = driver.create(claim("again", "a/kept")).await.unwrap();
        assert_note(&driver.publish(&kept, "target").await.unwrap());
        exhaust();
        driver.expand(&kept, "target", 2 * GIB).await.unwrap();
        exhaust();
        assert_note(&data(&driver.create(claim("restored", "b/restored")).await.unwrap()));

        // However many claims return, a volume can still be deleted.
        for number in 0..8 {
            exhaust();
            let _ = driver.create(claim(&number.to_string(), "b/restored")).await;
        }
        exhaust();
        driver.delete(&hog).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_import_that_cannot_fit_costs_the_trash_nothing() {
    let (driver, _disk) = Driver::on(Format::Ext4, 256, &["--reserve=8Mi"]);
    discard(&driver, "a/old", 20).await;
    disk::take_all_but(&driver.pool, 32 * MIB);
    let large = archive_of(&outside(&driver, "large", 50, 1 << 20));
    assert_has(&import_file(&driver, "a/b", &large).unwrap_err(), "the copy needs 50");
    // This archive has 14 MiB, and its files take 55 MiB.
    let small_files = archive_of(&outside(&driver, "small", 14_000, 1));
    assert_has(&import_file(&driver, "a/b", &small_files).unwrap_err(), "must keep 8Mi");

    // An archive of unknown size makes the pool look short for a while before it fails.
    let mut import = driver.cli("import --claim a/b").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, bytes) = (import.stdin.take().unwrap(), fs::read(&large).unwrap());
    input.write_all(&bytes[..20 << 20]).unwrap();
    await_maintenance(&driver);
    input.write_all(&bytes[20 << 20..]).unwrap_err();
    assert_has(&String::from_utf8_lossy(&import.wait_with_output().unwrap().stderr), "data of unknown size");
    assert_eq!((trashed(&driver), leftovers(&driver, &["staging", "waiting"])), (vec!["a/old".into()], vec![]));

    import_file(&driver, "a/b", &archive_of(&outside(&driver, "fitting", 32, 1 << 20))).unwrap();
    assert_eq!(trashed(&driver), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_import_that_stalls_does_not_keep_the_trash_on_a_full_pool() {
    let (driver, _disk) = Driver::on_disk();
    discard(&driver, "a/old", 20).await;
    let bytes = fs::read(archive_of(&outside(&driver, "source", 20, 1 << 20))).unwrap();
    let mut import = driver.cli("import --claim a/b").stdin(Stdio::piped()).spawn().unwrap();
    import.stdin.as_mut().unwrap().write_all(&bytes[..18 << 20]).unwrap();
    disk::take_all_but(&driver.pool, MIB / 2);
    becomes([""; 0], || trashed(&driver));
    stop(&mut import, Signal::SIGKILL);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn reflinks_hide_neither_the_size_of_a_foreign_copy_nor_that_a_purge_would_free_nothing() {
    for format in [Format::Xfs, Format::Btrfs] {
        let (driver, _disk) = Driver::on(format, 512, &[]);
        let volume = driver.create(claim("r", "a/shared")).await.unwrap();
        fs::write(data(&volume).join("bulk"), vec![1; 40 << 20]).unwrap();
        let snapshot = driver.snapshot("s", &volume).await.unwrap();
        driver.delete(&volume).await.unwrap();
        disk::take_all_but(&driver.pool, 40 * MIB);
        let folder = outside(&driver, "source", 1, 56 << 20);
        assert_has(&take_in(&driver, &folder).unwrap_err(), "the copy needs 56Mi");
        assert_eq!(trashed(&driver), ["a/shared"], "{format:?}");

        driver.ask(&format!("snapshots delete {}", snapshot.snapshot_id)).unwrap();
        take_in(&driver, &folder).unwrap_or_else(|error| panic!("{format:?}: {error}"));
        assert_eq!(trashed(&driver), [""; 0]);
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn the_trash_gives_its_inodes_only_to_a_copy_that_then_fits() {
    let driver = with_few_inodes(&[]);
    let old = driver.create(claim("old", "a/old")).await.unwrap();
    take_inodes(&data(&old), 500);
    driver.delete(&old).await.unwrap();
    assert_has(&take_in(&driver, &outside(&driver, "many", 1100, 0)).unwrap_err(), "the copy needs 1101 inodes");
    assert_eq!(trashed(&driver), ["a/old"]);
    take_in(&driver, &outside(&driver, "fewer", 700, 0)).unwrap();
    assert_eq!(trashed(&driver), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn on_kubelets_disk_the_trash_and_copies_give_way_before_pods_are_evicted() {
    disk::enter_private_namespace();
    let mut driver = Driver::prepare();
    let root = driver.path("root");
    disk::Disk::ext4(driver.path("disk.img")).mount(&root);
    driver.pool = root.join("pool");
    let registration = |folder: &Path| format!("--registration-dir={}", folder.join("kubelet").display());
    driver.extra_args.extend(["--eviction-threshold=20%".into(), registration(&driver.path(""))]);
    driver.start();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    fs::write(data(&volume).join("bulk"), vec![1; 30 << 20]).unwrap();
    for name in ["a/older", "a/newer"] {
        discard(&driver, name, 15).await;
    }
    let threshold = driver.rows("pools")[0]["size"].as_i64().unwrap() / 5;
    disk::take_all_but(&root, threshold + 5 * MIB);
    await_maintenance(&driver);
    assert_eq!(trashed(&driver).len(), 2, "kubelet is on another disk");

    driver.extra_args.pop();
    driver.extra_args.push(registration(&root));
    driver.crash_and_restart();
    becomes(true, || disk::available(&root) > threshold + 15 * MIB);
    assert_eq!(trashed(&driver), ["a/newer"]);
    purge(&driver);
    disk::take_all_but(&root, threshold + 20 * MIB);
    assert_fails(driver.snapshot("s", &volume).await, Code::ResourceExhausted, "so that kubelet evicts no pods");
    assert_has(&take_in(&driver, &outside(&driver, "source", 1, 30 << 20)).unwrap_err(), "kubelet evicts");
    disk::take_all_but(&root, threshold / 2);
    discard(&driver, "a/small", 1).await;
    await_maintenance(&driver);
    assert_eq!(trashed(&driver), ["a/small"], "purging it would not reach the threshold");
    disk::unmount(&root);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn on_kubelets_disk_the_trash_gives_way_before_a_twentieth_of_the_inodes_is_left() {
    let mut driver = with_few_inodes(&[]);
    discard(&driver, "a/old", 0).await;
    take_inodes(&data(&driver.create(claim("r", "a/b")).await.unwrap()), 56);
    driver.extra_args.push(format!("--registration-dir={}", driver.pool.join(".kubelet").display()));
    driver.crash_and_restart();
    becomes([""; 0], || trashed(&driver));
}
