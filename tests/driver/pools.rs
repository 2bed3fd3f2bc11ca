use crate::prelude::*;

#[tokio::test]
#[ignore = "needs root: make test"]
async fn case_3_a_disk_that_did_not_mount_is_not_taken_for_a_new_pool() {
    let (mut driver, disk) = Driver::on_disk();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    disk::unmount(&driver.pool);
    // First while the driver runs, then from its start.
    for _ in 0..2 {
        assert_fails(driver.create(claim("r2", "a/b")).await, Code::FailedPrecondition, "Is the disk mounted?");
        assert_fails(driver.publish(&volume, "target").await, Code::FailedPrecondition, "Is the disk mounted?");
        assert_fails(driver.delete(&volume).await, Code::FailedPrecondition, "Is the disk mounted?");
        assert!(driver.condition(&volume).await.unwrap().abnormal);
        assert_eq!(entries(&driver.pool).len(), 0);
        driver.crash_and_restart();
    }
    disk.mount(&driver.pool);
    assert_note(&driver.publish(&volume, "target").await.unwrap());
}

#[tokio::test]
async fn removing_the_note_accepts_a_new_disk() {
    let driver = Driver::plain();
    fs::rename(&driver.pool, driver.path("old-disk")).unwrap();
    let refusal = driver.create(claim("r", "a/b")).await.unwrap_err();
    fs::remove_file(refusal.message().rsplit(' ').next().unwrap()).unwrap();
    assert!(data(&driver.create(claim("r", "a/b")).await.unwrap()).is_dir());
}

#[tokio::test]
async fn a_pool_that_is_away_does_not_stop_another() {
    let mut driver = Driver::prepare();
    let second = driver.path("second");
    driver.extra_args.push(format!("--pool={}", second.display()));
    driver.start();
    let volume = driver.create(claim("one", "a/b").at(&second)).await.unwrap();
    assert_eq!(data(&volume), second.join("a/b"));
    fs::rename(&driver.pool, driver.path("away")).unwrap();

    driver.create(claim("two", "a/c").at(&second)).await.unwrap();
    driver.delete(&volume).await.unwrap();
    driver.delete(&Volume { volume_id: "no-such-id".into(), ..Volume::default() }).await.unwrap();
    assert_eq!(entries(&second.join("a")), ["c"]);
}

#[test]
fn two_drivers_cannot_share_a_pool_and_pools_cannot_nest() {
    let first = Driver::plain();
    let mut second = Driver::prepare();
    second.pool = first.pool.clone();
    assert_has(&attempt(&mut second.command(), "").unwrap_err(), "in use by another driver");

    let nested = Driver::prepare();
    let error = attempt(nested.command().arg("--pool").arg(nested.pool.join("inner")), "").unwrap_err();
    assert_has(&error, "must not be inside pool");
}

#[tokio::test]
async fn an_unreadable_record_stops_only_its_own_volume() {
    let mut driver = Driver::plain();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    let records = driver.pool.join(".homelab/volumes");
    let record = records.join(&entries(&records)[0]);
    let healthy = driver.create(claim("healthy", "a/c")).await.unwrap();
    for (content, cause) in [("{\"format\":1,\"pa", "is damaged"), ("{\"format\":99}", "upgrade the driver")] {
        fs::write(&record, content).unwrap();
        driver.crash_and_restart();
        assert_has(&driver.condition(&volume).await.unwrap().message, cause);
        assert_fails(driver.delete(&volume).await, Code::FailedPrecondition, cause);
        assert_fails(driver.create(claim("r2", "a/b")).await, Code::FailedPrecondition, cause);
        assert!(!driver.condition(&healthy).await.unwrap().abnormal);
        assert_eq!(fs::read_to_string(&record).unwrap(), content);
        assert_note(&data(&volume));
    }
}

/// Never regenerate these files: they are what format 1 is.
#[tokio::test]
async fn a_pool_of_format_1_opens() {
    let mut driver = Driver::prepare();
    run(Command::new("cp").arg("-a").arg(repository().join("tests/driver/format-1/.")).arg(&driver.pool));
    driver.start();
    let request = |name| claim(name, "photos/library").at(&driver.pool.join("home")).with("reclaimPolicy", "Retain");
    let volume = driver.create(request("pvc-2")).await.unwrap();
    assert_eq!(
        (&*volume.volume_id, volume.capacity_bytes),
        ("2c04d0e8742d51e787d268cb19e75e57-bbd5954ee1571714", 2 * GIB)
    );
    assert_note(&data(&volume));
    assert_fails(driver.create(request("pvc-1")).await, Code::AlreadyExists, "adopted");

    let snapshot = driver.snapshot("snapshot-1", &volume).await.unwrap();
    assert_eq!(snapshot.creation_time.unwrap().seconds, 1_798_170_600);
    assert_note(&data(&driver.create(claim("restore", "a/b").bytes(2 * GIB).restoring(&snapshot)).await.unwrap()));
    let image = driver.create(claim("pvc-3", "photos/disk").image("xfs").restoring(&snapshot)).await.unwrap();
    assert_eq!(image.volume_context["sizeLimit"], "image size");
    assert!(image.volume_context["setAside"].ends_with("photos/disk+aside-1"));
}

/// Nor these.
#[tokio::test]
async fn the_trash_and_waiting_data_of_format_1_open() {
    let mut driver = Driver::prepare();
    run(Command::new("cp").arg("-a").arg(repository().join("tests/driver/format-1-trash/.")).arg(&driver.pool));
    driver.extra_args.push("--keep-trash=1000y".into());
    driver.start();
    driver.ask("trash restore photos/deleted").unwrap();
    for name in ["photos/deleted", "photos/waiting"] {
        assert_note(&data(&driver.create(claim(name, name)).await.unwrap()));
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_archive_of_format_1_is_imported() {
    let (driver, archive) = (Driver::plain(), repository().join("tests/driver/format-1-trash/export.tar"));
    driver.import("a/b", &fs::read(archive).unwrap()).unwrap();
    assert_note(&data(&driver.create(claim("r", "a/b")).await.unwrap()));
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_full_pool_refuses_new_volumes_and_leaves_nothing_behind() {
    let (driver, _disk) = Driver::on_disk();
    let full = driver.create(claim("full", "a/full")).await.unwrap();
    disk::fill(&data(&full));
    assert_fails(driver.create(claim("r", "a/b")).await, Code::ResourceExhausted, "No space left");
    assert_eq!(entries(&driver.pool.join("a")), ["full"]);
    // The trash makes way.
    driver.delete(&full).await.unwrap();
    driver.create(claim("r", "a/b")).await.unwrap();
}
