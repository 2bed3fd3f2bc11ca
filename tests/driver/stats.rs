use crate::prelude::*;

#[tokio::test]
#[ignore = "needs root: make test"]
async fn the_condition_names_what_is_wrong() {
    let (driver, _disk) = Driver::on_disk();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    driver.publish(&volume, "target").await.unwrap();
    let expect = async |problem: &str| {
        let condition = driver.stats(&volume, "target").await.volume_condition.unwrap();
        assert_has(&condition.message, problem);
        assert_eq!(condition.abnormal, problem != "healthy");
    };
    let remount = |options| run(Command::new("mount").args(["-o", options]).arg(&driver.pool));
    remount("remount,ro");
    expect("read-only").await;
    remount("remount,rw");
    expect("healthy").await;
    fs::remove_dir(data(&volume)).unwrap();
    expect("is missing").await;
    fs::create_dir(data(&volume)).unwrap();
    expect("replaced while in use").await;
    disk::unmount(&driver.pool);
    expect("Is the disk mounted?").await;
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_large_volume_is_counted_in_the_background() {
    let (driver, _disk) = Driver::on_disk();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let path = driver.publish(&volume, "target").await.unwrap();
    (0..10_000).for_each(|number| fs::write(path.join(number.to_string()), "").unwrap());
    let first = driver.stats(&volume, "target").await;
    assert_has(&first.volume_condition.unwrap().message, "still being counted");
    assert!(first.usage[1].used < 10_000);
    for _ in 0..1200 {
        if driver.stats(&volume, "target").await.volume_condition.unwrap().message == "healthy" {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    // The answer comes from the cache, so it does not yet know of this file.
    fs::write(path.join("newer"), "").unwrap();
    assert_eq!(driver.stats(&volume, "target").await.usage[1].used, 10_001);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_limit_that_was_lost_is_reported_and_set_again() {
    let (driver, _disk) = Driver::on(Format::Btrfs, 512, &[]);
    let volume = driver.create(claim("r", "a/b").bytes(32 * MIB)).await.unwrap();
    driver.publish(&volume, "first").await.unwrap();
    for command in [&["disable"][..], &["enable"], &["rescan", "-w"]] {
        run(Command::new("btrfs").arg("quota").args(command).arg(&driver.pool));
    }
    assert_has(&driver.stats(&volume, "first").await.volume_condition.unwrap().message, "no longer in force");
    write_as_pod(&driver.publish(&volume, "second").await.unwrap().join("file"), 40).unwrap_err();
    assert!(!driver.stats(&volume, "first").await.volume_condition.unwrap().abnormal);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_image_on_a_full_pool_says_so() {
    let (driver, _disk) = Driver::on_disk();
    let volume = driver.create(claim("r", "a/b").image("ext4")).await.unwrap();
    driver.publish(&volume, "target").await.unwrap();
    fs::write(driver.pool.join("filler"), vec![1; usize::try_from(driver.capacity().await - 2 * MIB).unwrap()])
        .unwrap();
    let stats = driver.stats(&volume, "target").await;
    assert_has(&stats.volume_condition.unwrap().message, "is full");
    assert!(stats.usage[0].available <= 2 * MIB);
}
