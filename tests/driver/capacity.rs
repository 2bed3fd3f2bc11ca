use crate::prelude::*;

#[tokio::test]
#[ignore = "needs root: make test"]
async fn by_default_capacity_is_the_free_space_and_no_claim_is_too_large() {
    let (driver, _disk) = Driver::on_disk();
    let before = driver.capacity().await;
    fs::write(driver.pool.join("file"), vec![1; 8 << 20]).unwrap();
    assert_eq!(before - driver.capacity().await, 8 << 20);
    driver.create(claim("r", "a/b").bytes(1000 * GIB)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn case_11_of_two_claims_that_do_not_both_fit_one_is_refused() {
    let (mut driver, _disk) = Driver::on(Format::Ext4, 256, &["--overcommit=2"]);
    let whole = driver.capacity().await;
    assert!(whole > 400 * MIB);
    let most = |name: &str| claim(name, &format!("a/{name}")).bytes(whole / 10 * 6);
    for _ in 0..20 {
        let (one, two) = tokio::join!(driver.create(most("one")), driver.create(most("two")));
        let (won, lost) = if one.is_ok() { (one, two) } else { (two, one) };
        assert_fails(lost, Code::ResourceExhausted, "not promised to other volumes");
        driver.delete(&won.unwrap()).await.unwrap();
    }

    driver.create(most("kept")).await.unwrap();
    driver.crash_and_restart();
    assert_eq!(driver.capacity().await, whole - whole / 10 * 6);
    let again = driver.create(claim("again", "a/kept").bytes(whole / 10 * 6)).await.unwrap();
    driver.publish(&again, "target").await.unwrap();
    assert_fails(driver.expand(&again, "target", whole + 1).await, Code::FailedPrecondition, "not promised");
    assert_eq!(driver.expand(&again, "target", whole).await.unwrap(), whole);

    // A volume's promise is not in the way of its own restore, and ends with its data.
    let snapshot = driver.snapshot("s", &again).await.unwrap();
    driver.unpublish(&again, "target").await.unwrap();
    let restored = driver.create(claim("restored", "a/kept").bytes(whole).restoring(&snapshot)).await.unwrap();
    assert_fails(driver.create(most("next")).await, Code::ResourceExhausted, "not promised");
    fs::remove_dir(data(&restored)).unwrap();
    driver.create(most("next")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn the_reserve_stops_new_volumes_and_copies_but_no_adoption() {
    let (driver, _disk) = Driver::on(Format::Ext4, 256, &["--reserve=100Mi"]);
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    fs::write(data(&volume).join("file"), vec![1; 100 << 20]).unwrap();
    assert!((1..40 * MIB).contains(&driver.capacity().await));
    assert_fails(
        driver.snapshot("s", &volume).await,
        Code::ResourceExhausted,
        "must keep 100Mi, and the copy needs 100Mi",
    );
    await_removals(&driver);
    assert_eq!((driver.snapshots().await, entries(&driver.pool.join(".homelab/incoming"))), (vec![], vec![]));

    fs::write(data(&volume).join("more"), vec![1; 50 << 20]).unwrap();
    assert_eq!(driver.capacity().await, 0);
    assert_fails(driver.create(claim("new", "a/c")).await, Code::ResourceExhausted, "must keep 100Mi");
    let again = driver.create(claim("again", "a/b")).await.unwrap();
    driver.publish(&again, "target").await.unwrap();
    driver.expand(&again, "target", 2 * GIB).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn commands_keep_the_reserve_too_but_need_no_room_to_move_data() {
    let (mut driver, _disk) = Driver::on(Format::Ext4, 256, &["--reserve=50Mi", "--purge-trash-when-short=false"]);
    let (volume, outside, inside) =
        (with_note(&driver, claim("r", "a/b")).await, driver.path("old"), driver.pool.join("old"));
    for folder in [&data(&volume), &outside, &inside] {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("bulk"), vec![1; 20 << 20]).unwrap();
    }
    driver.snapshot("s", &volume).await.unwrap();
    let archive = driver.export("--claim a/b").unwrap();
    driver.delete(&volume).await.unwrap();
    let filler = disk::take_all_but(&driver.pool, 60 * MIB);

    // The pool remembers its reserve while the driver is down.
    driver.stop(Signal::SIGKILL);
    let take_in = |from: &Path| driver.ask(&format!("take-in --from {} --claim a/taken", from.display()));
    assert_has(&driver.ask("snapshots restore a/b").unwrap_err(), "must keep 50Mi, and the copy needs 20Mi");
    assert_has(&take_in(&outside).unwrap_err(), "must keep 50Mi, and the copy needs 20Mi");
    assert_has(&driver.import("a/imported", &archive).unwrap_err(), "must keep 50Mi");
    assert_eq!(leftovers(&driver, &["staging", "waiting", "deleting"]), [""; 0]);
    assert_eq!(driver.rows("trash list").len(), 1);

    fs::remove_file(filler).unwrap();
    disk::take_all_but(&driver.pool, 10 * MIB);
    driver.ask("trash restore a/b").unwrap();
    assert_has(&take_in(&inside).unwrap(), "Moved");

    driver.extra_args.push("--reserve=0".into());
    driver.start();
    with_note(&driver, claim("small", "a/small")).await;
    driver.import("a/copy", &driver.export("--claim a/small").unwrap()).unwrap();
}
