use crate::prelude::*;

#[tokio::test]
async fn case_15_a_deleted_volume_goes_to_the_next_claim_whatever_its_class() {
    let mut driver = Driver::plain();
    let elsewhere = driver.pool.join("elsewhere");
    let mut volume = with_note(&driver, claim("first", "a/b")).await;
    for request in [
        claim("same", "a/b"),
        claim("scratch", "a/b").with("reuseExisting", "false"),
        claim("moved", "a/b").at(&elsewhere),
    ] {
        driver.delete(&volume).await.unwrap();
        driver.crash_and_restart();
        assert_eq!((data(&volume).exists(), trashed(&driver)), (false, vec!["a/b".into()]));
        assert_has(&driver.ask("trash restore a/b").unwrap(), "waits in pool");
        // A late retry of the deletion must reach neither what waits nor its next holder.
        driver.delete(&volume).await.unwrap();
        let next = driver.create(request).await.unwrap();
        driver.delete(&volume).await.unwrap();
        assert_note(&data(&next));
        volume = next;
    }
    assert_eq!((data(&volume), trashed(&driver)), (elsewhere.join("a/b"), vec![]));
    assert_eq!(entries(&driver.pool.join(".homelab/waiting")), [""; 0]);
}

#[tokio::test]
async fn a_restore_overwrites_nothing_and_can_go_to_another_claim() {
    let driver = Driver::plain();
    discard(&driver, "a/b", 0).await;
    let first = column(&driver.rows("trash list"), "id").remove(0);
    discard(&driver, "a/b", 0).await;
    let newer = driver.create(claim("newer", "a/b")).await.unwrap();
    fs::write(data(&newer).join("newer"), "").unwrap();

    assert_has(&driver.ask("trash restore a/b").unwrap(), "delete the claim and make it again");
    assert_has(&driver.ask(&format!("trash restore {first}")).unwrap_err(), "other data already waits");
    assert_fails(driver.create(claim("image", "a/b").image("raw")).await, Code::FailedPrecondition, "is a directory");
    let restored = driver.create(claim("restored", "a/b")).await.unwrap();
    assert_note(&data(&restored));
    assert_eq!(entries(Path::new(&restored.volume_context["setAside"])), ["newer"]);

    driver.ask(&format!("trash restore {first} --claim c/d")).unwrap();
    assert_note(&data(&driver.create(claim("other", "c/d")).await.unwrap()));
    assert_has(&driver.ask("trash restore a/b").unwrap_err(), "the trash has nothing of a/b");
}

#[tokio::test]
async fn data_that_waits_in_one_pool_stops_a_claim_for_another() {
    let mut driver = Driver::prepare();
    let second = driver.path("second");
    driver.extra_args.push(format!("--pool={}", second.display()));
    driver.start();
    discard(&driver, "a/b", 0).await;
    driver.ask("trash restore a/b").unwrap();
    assert_fails(driver.create(claim("r", "a/b").at(&second)).await, Code::FailedPrecondition, "data waits");
    assert_note(&data(&driver.create(claim("r", "a/b")).await.unwrap()));
}

#[tokio::test]
async fn an_entry_is_purged_when_its_time_is_up() {
    let mut driver = Driver::plain();
    for name in ["a/old", "a/young", "a/new"] {
        discard(&driver, name, 0).await;
    }
    let trash = driver.pool.join(".homelab/trash");
    // The driver has counted the first to within a second of its 72 hours.
    driver.stop(Signal::SIGKILL);
    let ids = column(&driver.rows("trash list"), "id");
    let ages = serde_json::json!({"format": 1, "seconds": {&ids[0]: 72 * 3600 - 1, &ids[1]: 71 * 3600}});
    fs::write(driver.pool.join(".homelab/trash-ages.json"), ages.to_string()).unwrap();
    driver.start();
    becomes(["a/young", "a/new"], || trashed(&driver));

    driver.extra_args.push("--keep-trash=0".into());
    driver.crash_and_restart();
    discard(&driver, "a/at-once", 0).await;
    assert!(!trashed(&driver).contains(&"a/at-once".into()));
    becomes(0, || entries(&trash).len());
    await_removals(&driver);
}

#[tokio::test]
async fn purging_takes_only_what_is_named() {
    let mut driver = Driver::plain();
    for name in ["a/twice", "a/twice", "a/once", "a/last"] {
        discard(&driver, name, 1).await;
    }
    let rows = driver.rows("trash list");
    assert_eq!((rows[0]["used"].as_i64().unwrap() / MIB, &rows[0]["capacity"]), (1, &GIB.into()));
    assert_has(&driver.ask("trash list").unwrap(), &driver.pool.join("a/once").display().to_string());
    assert_has(&driver.ask("trash purge").unwrap_err(), "required");
    assert_has(&driver.ask("trash purge a/twice").unwrap_err(), "add --all");
    driver.ask("trash purge a/once").unwrap();
    driver.ask("trash purge a/twice --all").unwrap();
    assert_eq!(trashed(&driver), ["a/last"]);
    driver.stop(Signal::SIGKILL);
    driver.ask("trash purge --all").unwrap();
    assert_eq!(leftovers(&driver, &["trash", "deleting"]), [""; 0]);
}

#[tokio::test]
async fn of_a_restore_and_a_purge_at_once_exactly_one_succeeds() {
    let driver = Driver::plain();
    for number in 0..20 {
        let name = format!("a/v{number}");
        discard(&driver, &name, 0).await;
        let says = |verb: &str, word| driver.ask(&format!("trash {verb} {name}")).is_ok_and(|it| it.contains(word));
        let (restored, purged) = std::thread::scope(|scope| {
            let restore = scope.spawn(|| says("restore", "Restored"));
            let purged = says("purge", "Purged");
            (restore.join().unwrap(), purged)
        });
        assert_ne!(restored, purged);
        assert_eq!(data(&driver.create(claim(&name, &name)).await.unwrap()).join("note").exists(), restored);
    }
    assert_eq!(leftovers(&driver, &["trash", "waiting"]), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_pool_that_runs_short_loses_its_oldest_entries_and_no_more() {
    for format in [Format::Ext4, Format::Xfs, Format::Btrfs] {
        let (mut driver, _disk) = Driver::on(format, 512, &[]);
        for name in ["a/oldest", "a/middle", "a/newest"] {
            discard(&driver, name, 40).await;
        }
        disk::take_all_but(&driver.pool, 8 * MIB);
        // It looks at once when it starts, and otherwise every few seconds.
        driver.crash_and_restart();
        becomes(true, || disk::available(&driver.pool) > 40 * MIB);
        assert_eq!(trashed(&driver), ["a/middle", "a/newest"], "{format:?}");
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn the_trash_makes_way_for_a_copy_only_if_that_helps_and_is_allowed() {
    let (mut driver, _disk) = Driver::on(Format::Ext4, 256, &["--purge-trash-when-short=false"]);
    let (small, large) = (with_note(&driver, claim("s", "a/s")).await, with_note(&driver, claim("l", "a/l")).await);
    fs::write(data(&small).join("bulk"), vec![1; 30 << 20]).unwrap();
    fs::write(data(&large).join("bulk"), vec![1; 90 << 20]).unwrap();
    for name in ["a/older", "a/newer"] {
        discard(&driver, name, 30).await;
    }
    let filler = disk::take_all_but(&driver.pool, MIB);
    driver.crash_and_restart();
    assert_fails(driver.snapshot("small", &small).await, Code::ResourceExhausted, "the copy needs 30Mi");
    assert_eq!((driver.capacity().await <= 2 * MIB, trashed(&driver).len()), (true, 2));

    fs::remove_file(filler).unwrap();
    disk::take_all_but(&driver.pool, 20 * MIB);
    driver.extra_args.pop();
    driver.crash_and_restart();
    assert!((79 * MIB..81 * MIB).contains(&driver.capacity().await));
    assert_fails(driver.snapshot("large", &large).await, Code::ResourceExhausted, "the copy needs 90Mi");
    assert_eq!(trashed(&driver).len(), 2);
    driver.snapshot("small", &small).await.unwrap();
    assert_eq!(trashed(&driver), ["a/newer"]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn the_trash_makes_way_for_a_commands_copy_only_if_that_helps() {
    let (driver, _disk) = Driver::on_disk();
    discard(&driver, "a/old", 30).await;
    disk::take_all_but(&driver.pool, 20 * MIB);
    let from = driver.path("outside");
    fs::create_dir(&from).unwrap();
    let take_in = |mebibytes: usize| {
        fs::write(from.join("bulk"), vec![1; mebibytes << 20]).unwrap();
        driver.ask(&format!("take-in --from {} --claim a/b", from.display()))
    };
    assert_has(&take_in(60).unwrap_err(), "the copy needs 60Mi");
    assert_eq!(trashed(&driver), ["a/old"]);
    take_in(30).unwrap();
    assert_eq!(trashed(&driver), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_image_that_does_not_fit_says_so_or_gets_room_from_the_trash() {
    for fs_type in ["ext4", "xfs"] {
        let (driver, _disk) = Driver::on_disk();
        let request = || claim("r", "a/b").image(fs_type).bytes(10 * GIB);
        let filler = disk::take_all_but(&driver.pool, 30 * MIB);
        assert_fails(driver.create(request()).await, Code::ResourceExhausted, "the image needs");
        fs::remove_file(filler).unwrap();
        discard(&driver, "a/old", 80).await;
        disk::take_all_but(&driver.pool, 30 * MIB);
        driver.create(request()).await.unwrap();
        assert_eq!(trashed(&driver), [""; 0]);
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn deleting_restoring_and_purging_work_on_a_completely_full_pool() {
    for format in [Format::Ext4, Format::Xfs, Format::Btrfs] {
        let (driver, _disk) = Driver::on(format, 320, &["--purge-trash-when-short=false"]);
        let (small, hog) = (with_note(&driver, claim("s", "a/s")).await, with_note(&driver, claim("h", "a/h")).await);
        let image = driver.create(claim("image", "a/image").image("ext4").bytes(16 * MIB)).await.unwrap();
        let kept = with_note(&driver, claim("kept", "a/kept").with("reclaimPolicy", "Retain")).await;
        let snapshot = driver.snapshot("s", &small).await.unwrap();
        // A pod takes at once whatever a call leaves over.
        for volume in [&small, &image, &kept] {
            disk::fill(&data(&hog));
            driver.delete(volume).await.unwrap_or_else(|error| panic!("{format:?}: {error}"));
        }
        disk::fill(&data(&hog));
        driver.delete_snapshot(&snapshot).await.unwrap();
        disk::fill(&data(&hog));
        driver.ask("trash restore a/s").unwrap();
        disk::fill(&data(&hog));
        driver.delete(&hog).await.unwrap();
        assert_eq!(trashed(&driver), ["a/image", "a/h"]);

        disk::fill(&driver.pool);
        driver.ask("trash purge a/h").unwrap();
        assert!(disk::available(&driver.pool) > 100 * MIB, "{format:?}");
        assert_note(&data(&driver.create(claim("again", "a/s")).await.unwrap()));
        assert_note(&data(&kept));
    }
}
