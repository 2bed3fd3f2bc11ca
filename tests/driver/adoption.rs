use crate::prelude::*;

#[tokio::test]
async fn case_1_a_reinstalled_cluster_finds_its_files() {
    let mut driver = Driver::plain();
    let before = with_note(&driver, claim("pvc-1", "photos/library")).await;
    driver.stop(Signal::SIGKILL);
    fs::remove_dir_all(driver.path("state")).unwrap();
    driver.start();

    let after = driver.create(claim("pvc-2", "photos/library")).await.unwrap();
    assert_eq!(data(&after), driver.pool.join("photos/library"));
    assert_note(&data(&after));
    assert_ne!(after.volume_id, before.volume_id);
    assert_eq!(driver.list(0, "").await.unwrap().0, [after.volume_id]);
}

#[tokio::test]
async fn case_2_the_old_id_can_neither_delete_nor_mount_adopted_data() {
    let mut driver = Driver::plain();
    let old = with_note(&driver, claim("pvc-1", "a/b")).await;
    let new = driver.create(claim("pvc-2", "a/b").bytes(5 * GIB)).await.unwrap();
    assert_eq!(new.capacity_bytes, 5 * GIB);
    driver.crash_and_restart();

    assert_fails(driver.publish(&old, "target").await, Code::NotFound, "adopted");
    driver.delete(&old).await.unwrap();
    assert_note(&data(&new));
    assert!(!driver.condition(&new).await.unwrap().abnormal);
    driver.delete(&new).await.unwrap();
    assert!(!data(&new).exists());
}

#[tokio::test]
async fn a_late_retry_does_not_take_the_data_back() {
    let mut driver = Driver::plain();
    with_note(&driver, claim("pvc-1", "a/b")).await;
    let new = driver.create(claim("pvc-2", "a/b")).await.unwrap();
    driver.crash_and_restart();
    assert_fails(driver.create(claim("pvc-1", "a/b")).await, Code::AlreadyExists, "a newer claim has adopted");
    assert_eq!(driver.create(claim("pvc-2", "a/b")).await.unwrap(), new);
}

#[tokio::test]
async fn data_that_is_simply_there_is_adopted_as_it_is_and_never_deleted() {
    let driver = Driver::plain();
    let path = driver.pool.join("a/b");
    fs::create_dir_all(&path).unwrap();
    fs::write(path.join("note"), "precious").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o710)).unwrap();
    for request in ["pvc-1", "pvc-2"] {
        let volume = driver.create(claim(request, "a/b")).await.unwrap();
        driver.delete(&volume).await.unwrap();
        assert_note(&path);
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o7777, 0o710);
        assert_eq!(driver.list(0, "").await.unwrap().0.len(), 0);
    }
}

#[tokio::test]
async fn the_retain_parameter_keeps_data_for_the_next_claim() {
    let driver = Driver::plain();
    let volume = with_note(&driver, claim("pvc-1", "a/b").with("reclaimpolicy", " retain ")).await;
    driver.delete(&volume).await.unwrap();
    assert_fails(driver.condition(&volume).await, Code::NotFound, "deleted");
    assert_note(&data(&driver.create(claim("pvc-2", "a/b")).await.unwrap()));
}

#[tokio::test]
async fn a_volume_that_must_start_empty_goes_beside_kept_data() {
    let driver = Driver::plain();
    let kept = with_note(&driver, claim("pvc-1", "a/b")).await;
    let scratch = |request| claim(request, "a/b").with("reuseExisting", "false");
    let second = driver.create(scratch("pvc-2")).await.unwrap();
    let third = driver.create(scratch("pvc-3")).await.unwrap();
    assert_eq!((data(&second), data(&third)), (driver.pool.join("a/b+2"), driver.pool.join("a/b+3")));
    assert_eq!(entries(&data(&second)).len(), 0);
    assert_eq!(driver.create(scratch("pvc-2")).await.unwrap(), second);

    driver.delete(&second).await.unwrap();
    assert_eq!(entries(&driver.pool.join("a")), ["b", "b+3"]);
    assert_note(&data(&kept));
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn mounted_data_is_neither_adopted_nor_deleted() {
    let (mut driver, _disk) = Driver::on_disk();
    let old = with_note(&driver, claim("pvc-1", "a/b")).await;
    let target = driver.publish(&old, "target").await.unwrap();
    driver.crash_and_restart();
    assert_fails(driver.create(claim("pvc-2", "a/b")).await, Code::FailedPrecondition, "still mounted");
    assert_fails(driver.delete(&old).await, Code::FailedPrecondition, "still mounted");

    // What kubelet does for a subPath.
    fs::create_dir(target.join("part")).unwrap();
    fs::create_dir(driver.path("sub")).unwrap();
    run(Command::new("mount").arg("--bind").arg(target.join("part")).arg(driver.path("sub")));
    driver.unpublish(&old, "target").await.unwrap();
    assert_fails(driver.create(claim("pvc-2", "a/b")).await, Code::FailedPrecondition, "still mounted");

    disk::unmount(&driver.path("sub"));
    let new = driver.create(claim("pvc-2", "a/b")).await.unwrap();
    assert_note(&driver.publish(&new, "target").await.unwrap());
}
