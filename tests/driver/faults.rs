//! Pools that are read-only, damaged, newer or copied.

use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

use crate::prelude::*;

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_read_only_pool_can_be_read_and_refuses_the_rest() {
    let (mut driver, _disk) = Driver::on_disk();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    let snapshot = driver.snapshot("s", &volume).await.unwrap();
    driver.delete(&with_note(&driver, claim("deleted", "a/deleted")).await).await.unwrap();
    let pool = driver.pool.clone();
    let remount = |options| eventually(|| attempt(Command::new("mount").args(["-o", options]).arg(&pool), ""));
    remount("remount,ro");
    // First while the driver runs, then from its start.
    for _ in 0..2 {
        for refused in [
            driver.create(claim("new", "a/new")).await.map(drop),
            driver.create(claim("adopting", "a/b")).await.map(drop),
            driver.snapshot("new", &volume).await.map(drop),
            driver.delete_snapshot(&snapshot).await,
            driver.delete(&volume).await,
        ] {
            assert_fails(refused, Code::FailedPrecondition, "Read-only");
        }
        assert_eq!(driver.create(claim("r", "a/b")).await.unwrap(), volume);
        assert_note(&driver.publish(&volume, "target").await.unwrap());
        driver.unpublish(&volume, "target").await.unwrap();
        driver.crash_and_restart();
    }
    assert_eq!(["volumes", "trash list", "snapshots list"].map(|command| driver.rows(command).len()), [1; 3]);
    assert_has(&driver.ask("trash restore a/deleted").unwrap_err(), "Read-only");
    let rescue = Driver::plain();
    for (source, name) in [("--claim a/b", "a/volume"), ("--snapshot a/b", "a/snapshot")] {
        rescue.import(name, &driver.export(source).unwrap()).unwrap();
        assert_note(&data(&rescue.create(claim(name, name)).await.unwrap()));
    }
    remount("remount,rw");
    driver.delete(&volume).await.unwrap();
    driver.create(claim("new", "a/new")).await.unwrap();
}

#[tokio::test]
async fn whatever_has_a_damaged_or_newer_record_is_refused_untouched() {
    for (content, cause) in [("", "is damaged"), ("{\"format\":1}", "is damaged"), ("{\"format\":2}", "upgrade")] {
        let mut driver = Driver::plain();
        let volume = with_note(&driver, claim("r", "a/b")).await;
        let snapshot = driver.snapshot("s", &volume).await.unwrap();
        driver.delete(&with_note(&driver, claim("deleted", "a/deleted")).await).await.unwrap();
        driver.ask("snapshots restore a/b --claim a/waiting").unwrap();
        driver.stop(Signal::SIGKILL);
        let folders = ["snapshots", "trash", "waiting"].map(|name| driver.pool.join(".homelab").join(name));
        folders.iter().for_each(|folder| fs::write(folder.join(&entries(folder)[1]), content).unwrap());
        let before = folders.each_ref().map(|folder| tree::describe(folder));
        driver.extra_args.push("--keep-trash=1ms".into());
        driver.start();

        let restore = claim("restore", "a/c").restoring(&snapshot);
        assert_fails(driver.create(restore).await, Code::FailedPrecondition, cause);
        assert_fails(driver.delete_snapshot(&snapshot).await, Code::FailedPrecondition, cause);
        assert_fails(driver.create(claim("waiting", "a/waiting")).await, Code::FailedPrecondition, cause);
        for command in ["trash purge --all", &format!("snapshots delete {}", snapshot.snapshot_id)] {
            assert_has(&driver.ask(command).unwrap_err(), cause);
        }
        for command in ["volumes", "trash list", "snapshots list"] {
            assert_has(&driver.ask(command).unwrap(), cause);
        }
        // The rest works, and once a later entry has expired, the earlier one has been passed over.
        driver.delete(&volume).await.unwrap();
        driver.crash_and_restart();
        becomes(2, || entries(&folders[1]).len());
        let below = |mut lines: std::collections::BTreeMap<_, _>| lines.split_off(Path::new("0"));
        assert_eq!(folders.map(|folder| below(tree::describe(&folder))), before.map(below));
    }
}

#[tokio::test]
async fn a_pool_of_a_newer_format_is_refused_untouched() {
    let mut driver = Driver::plain();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    driver.stop(Signal::SIGKILL);
    fs::write(driver.pool.join(".homelab/pool.json"), "{\"format\":2}").unwrap();
    fs::create_dir(driver.pool.join(".homelab/incoming/means-something-else")).unwrap();
    let before = tree::describe(&driver.pool);
    // With the note of the pool, and as a node that has never seen it.
    for _ in 0..2 {
        driver.start();
        assert_fails(driver.create(claim("new", "a/c")).await, Code::FailedPrecondition, "upgrade the driver");
        assert_fails(driver.delete(&volume).await, Code::FailedPrecondition, "upgrade the driver");
        assert_has(&driver.ask("trash purge --all").unwrap_err(), "upgrade the driver");
        driver.stop(Signal::SIGKILL);
        driver.extra_args.clear();
    }
    assert_eq!(tree::describe(&driver.pool), before);
}

#[tokio::test]
async fn a_raw_image_stays_raw_in_a_copy_of_its_pool() {
    let (mut original, mut copy) = (Driver::plain(), Driver::prepare());
    let request = |request: &str, name: &str, kind| claim(request, &format!("a/{name}")).image(kind).bytes(16 * MIB);
    for name in ["held", "deleted"] {
        let volume = original.create(request(name, name, "raw")).await.unwrap();
        // The magic number of ext4.
        let file = fs::File::options().write(true).open(data(&volume)).unwrap();
        std::os::unix::fs::FileExt::write_all_at(&file, &[0x53, 0xef], 1080).unwrap();
        if name == "deleted" {
            original.delete(&volume).await.unwrap();
        }
    }
    original.stop(Signal::SIGKILL);
    // This keeps neither inodes nor extended attributes.
    run(Command::new("cp").arg("-r").arg(original.pool.join(".")).arg(&copy.pool));
    copy.start();
    copy.ask("trash restore a/deleted").unwrap();
    for name in ["held", "deleted"] {
        let again = format!("{name}-again");
        assert_fails(
            copy.create(request(&again, name, "ext4")).await,
            Code::FailedPrecondition,
            "is a raw block image",
        );
        copy.create(request(&again, name, "raw")).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_install_that_fails_at_its_last_step_leaves_the_former_record_and_data() {
    let (mut driver, _disk) = Driver::on_disk();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    driver.snapshot("empty", &volume).await.unwrap();
    fs::write(data(&volume).join("note"), "precious").unwrap();
    driver.ask("snapshots restore a/b").unwrap();
    let (waiting, record) = (driver.pool.join(".homelab/waiting"), fs::read(record_of(&driver, &volume)).unwrap());
    // What is immutable cannot be moved.
    let stuck = fs::File::open(waiting.join(&entries(&waiting)[0])).unwrap();
    let flags = ioctl_getflags(&stuck).unwrap();
    ioctl_setflags(&stuck, flags | IFlags::IMMUTABLE).unwrap();
    for _ in 0..2 {
        assert_fails(driver.create(claim("next", "a/b")).await, Code::Internal, "cannot move");
        assert_eq!(fs::read(record_of(&driver, &volume)).unwrap(), record);
        assert_eq!(column(&driver.rows("volumes"), "state"), ["waiting", "unknown"]);
        assert_note(&driver.publish(&volume, "target").await.unwrap());
        driver.unpublish(&volume, "target").await.unwrap();
        driver.crash_and_restart();
    }
    ioctl_setflags(&stuck, flags).unwrap();
    let next = driver.create(claim("next", "a/b")).await.unwrap();
    assert_note(Path::new(&next.volume_context["setAside"]));
}

/// As btrfs can leave it after a power cut.
#[tokio::test]
async fn an_image_that_was_being_moved_keeps_one_of_its_two_names() {
    let mut driver = Driver::plain();
    let request = |name: &str| claim(name, &format!("a/{name}")).image("raw").bytes(MIB);
    let (live, deleted) =
        (driver.create(request("live")).await.unwrap(), driver.create(request("gone")).await.unwrap());
    driver.delete(&deleted).await.unwrap();
    driver.ask("trash restore a/gone").unwrap();
    driver.stop(Signal::SIGKILL);
    let (reserved, kept) = (driver.pool.join(".homelab"), leftovers(&driver, &["waiting"]));
    for (first, second) in [
        (data(&live), format!("incoming/{}", live.volume_id)),
        (data(&live), format!("waiting/{}", "0".repeat(32))),
        (data(&live), "trash/1-00000001".into()),
        (reserved.join(&kept[0]), "trash/1-00000002".into()),
    ] {
        fs::hard_link(first, reserved.join(second)).unwrap();
    }
    // Someone's own link is no reason to remove anything.
    fs::hard_link(reserved.join(&kept[0]), driver.path("backup")).unwrap();
    driver.start();
    assert_eq!(leftovers(&driver, &["incoming", "trash", "waiting"]), kept);
    assert_eq!(fs::metadata(data(&live)).unwrap().nlink(), 1);
}

#[tokio::test]
async fn a_directory_that_a_crash_left_without_a_record_is_taken_back_only_if_it_is_empty() {
    let mut driver = Driver::plain();
    let (long, pending) = ("n".repeat(253), driver.pool.join(".homelab/pending"));
    let whole = driver.create(claim("r", &format!("a/{long}"))).await.unwrap();
    driver.stop(Signal::SIGKILL);
    for name in ["spelt", "linked", "used/inner"] {
        fs::create_dir_all(driver.pool.join("a").join(name)).unwrap();
    }
    ["|a|spelt", "|a|used"].into_iter().for_each(|note| fs::write(pending.join(note), "").unwrap());
    symlink("a/linked", pending.join("1")).unwrap();
    symlink(format!("a/{long}"), pending.join("2")).unwrap();
    driver.start();
    assert_eq!((entries(&driver.pool.join("a")), entries(&pending)), (vec![long, "used".into()], vec![]));
    assert!(!driver.condition(&whole).await.unwrap().abnormal);
}
