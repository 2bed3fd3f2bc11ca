//! What the driver says of a pool or a volume that has lost its data.

use std::{net::TcpListener, panic::AssertUnwindSafe, thread};

use homelab_api::driver::{FaultKind, NodeUsage, PoolHealth, PoolRow, USAGE_PATH, Verdict};

use crate::{hung::Bindfs, prelude::*};

fn watched(mut driver: Driver) -> Driver {
    driver.serve_http();
    driver.start();
    driver
}

fn health(driver: &Driver) -> Vec<PoolHealth> {
    let reply = driver.get(USAGE_PATH);
    serde_json::from_str::<NodeUsage>(reply.split_once("\r\n\r\n").unwrap().1).unwrap().health.unwrap()
}

/// The verdict on a volume, in one word.
fn verdict(driver: &Driver, volume: &Volume) -> String {
    match Verdict::of(&health(driver), &volume.volume_id, &data(volume)) {
        Verdict::Pool(_, fault) | Verdict::Volume(fault) => format!("{:?}", fault.kind),
        other => format!("{other:?}"),
    }
}

fn doctor(driver: &Driver) -> String {
    driver.ask(&format!("doctor --state-dir {}", driver.path("state").display())).unwrap()
}

fn move_to_a_new_disk(driver: &mut Driver) {
    driver.stop(Signal::SIGTERM);
    // Files have the time of the kernel's last tick, and the copy must be younger than its original.
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::rename(&driver.pool, driver.path("old")).unwrap();
    run(Command::new("cp").arg("-a").arg(driver.path("old")).arg(&driver.pool));
    driver.start();
}

#[tokio::test]
async fn each_way_of_losing_one_volume_is_told_apart() {
    let driver = watched(Driver::prepare());
    let mut volumes = Vec::new();
    for name in ["well", "removed", "replaced", "damaged", "adopted"] {
        volumes.push(with_note(&driver, claim(name, &format!("a/{name}"))).await);
    }
    let verdicts = || volumes.iter().map(|volume| verdict(&driver, volume)).collect::<Vec<_>>();
    assert_eq!(verdicts(), ["Seen"; 5]);
    assert!(!doctor(&driver).contains("problem"));

    fs::remove_dir_all(data(&volumes[1])).unwrap();
    fs::rename(data(&volumes[2]), driver.path("original")).unwrap();
    fs::create_dir(data(&volumes[2])).unwrap();
    fs::write(record_of(&driver, &volumes[3]), "{").unwrap();
    let successor = driver.create(claim("successor", "a/adopted")).await.unwrap();
    assert_eq!(verdicts(), ["Seen", "Missing", "Replaced", "Damaged", "NotHeld"]);
    assert_eq!(verdict(&driver, &successor), "Seen");

    let (metrics, report) = (driver.get("/metrics"), doctor(&driver));
    for (name, value) in [("well", 1), ("removed", 0), ("replaced", 0)] {
        let labels = format!(r#"claim="{name}",pool="{0}",path="{0}/a/{name}""#, driver.pool.display());
        assert_has(&metrics, &format!("homelab_csi_volume_healthy{{claim_namespace=\"a\",{labels}}} {value}\n"));
    }
    ["a/removed is missing", "a/replaced was replaced", "is damaged"].iter().for_each(|part| assert_has(&report, part));

    fs::rename(driver.path("original"), data(&volumes[2])).unwrap();
    assert_eq!(verdict(&driver, &volumes[2]), "Seen");
}

#[tokio::test]
async fn a_pool_that_was_copied_to_a_new_disk_is_well_and_one_that_was_erased_is_not() {
    let mut driver = watched(Driver::prepare());
    let volume = with_note(&driver, claim("r", "a/b")).await;
    let id = health(&driver)[0].id.clone().unwrap();
    move_to_a_new_disk(&mut driver);
    assert_eq!(verdict(&driver, &volume), "Seen");

    fs::rename(&driver.pool, driver.path("copy")).unwrap();
    fs::create_dir(&driver.pool).unwrap();
    assert_eq!(verdict(&driver, &volume), "Away");
    assert_has(&doctor(&driver), &format!("kubectl homelab forget {id}"));
    assert_has(&driver.ask("doctor").unwrap(), "is not a pool");
    assert_eq!(driver.rows(&format!("pools --state-dir {}", driver.path("state").display()))[0]["id"], id);
    assert_fails(driver.create(claim("r2", "a/c")).await, Code::FailedPrecondition, &format!("forget {id}"));
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_empty_folder_in_a_volumes_place_is_not_mounted() {
    let (driver, _disk) = Driver::on_disk();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    fs::rename(data(&volume), driver.pool.join("moved")).unwrap();
    fs::create_dir(data(&volume)).unwrap();
    assert_fails(driver.publish(&volume, "target").await, Code::FailedPrecondition, "replaced by an empty folder");
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn found_data_on_a_new_disk_is_still_well_after_it_has_grown() {
    disk::enter_private_namespace();
    let mut driver = watched(Driver::prepare());
    fs::create_dir_all(driver.pool.join("a/b/older")).unwrap();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    move_to_a_new_disk(&mut driver);
    driver.publish(&volume, "target").await.unwrap();
    driver.expand(&volume, "target", 2 << 30).await.unwrap();
    assert_eq!(verdict(&driver, &volume), "Seen");
    driver.unpublish(&volume, "target").await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_pool_that_takes_no_writes_says_so() {
    let (mut driver, _disk) = Driver::on_disk();
    driver.stop(Signal::SIGTERM);
    let driver = watched(driver);
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    for options in ["remount,ro", "remount,bind,ro"] {
        eventually(|| attempt(Command::new("mount").args(["-o", options]).arg(&driver.pool), ""));
        assert_eq!(health(&driver)[0].fault.as_ref().unwrap().kind, FaultKind::ReadOnly);
        assert_eq!(verdict(&driver, &volume), "ReadOnly");
        let gauge = format!("homelab_csi_pool_read_only{{pool=\"{}\"}} 1\n", driver.pool.display());
        assert_has(&driver.get("/metrics"), &gauge);
        assert_has(&doctor(&driver), "its filesystem is read-only");
        run(Command::new("mount").args(["-o", "remount,rw"]).arg(&driver.pool));
        assert_eq!(verdict(&driver, &volume), "Seen");
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_hung_pool_is_named_however_often_it_is_asked_and_hides_no_other() {
    disk::enter_private_namespace();
    let mut driver = Driver::prepare();
    let bindfs = Bindfs::for_second_pool(&mut driver);
    let second = bindfs.point.clone();
    driver.serve_http();
    driver.start();
    let well = driver.create(claim("well", "a/well")).await.unwrap();
    let hung = driver.create(claim("hung", "a/hung").at(&second)).await.unwrap();
    let threads = || entries(Path::new(&format!("/proc/{}/task", driver.pid()))).len();
    assert_eq!(verdict(&driver, &hung), "Seen");

    bindfs.signal(Signal::SIGSTOP);
    let before = threads();
    let pools = format!("{}:{}", second.display(), driver.pool.display());
    let listing = thread::scope(|scope| {
        let listing = scope.spawn(|| run(driver.cli("pools --json").env("HOMELAB_POOLS", &pools)));
        let requests: Vec<_> = (0..60).map(|_| scope.spawn(|| verdict(&driver, &hung))).collect();
        requests.into_iter().for_each(|request| assert_eq!(request.join().unwrap(), "Hung"));
        assert_eq!(verdict(&driver, &well), "Seen");
        let metrics = driver.get("/metrics");
        for (pool, is_up) in [(&driver.pool, 1), (&second, 0)] {
            assert_has(&metrics, &format!("homelab_csi_pool_up{{pool=\"{}\"}} {is_up}\n", pool.display()));
        }
        serde_json::from_str::<Vec<PoolRow>>(&listing.join().unwrap()).unwrap()
    });
    assert_has(listing[0].problem.as_ref().unwrap(), "its disk does not answer");
    assert_eq!((&listing[1].problem, listing[1].size.is_some()), (&None, true));
    // The threads that encoded the answers end once they have been idle for a while.
    becomes(true, || threads() <= before + 4);

    bindfs.signal(Signal::SIGCONT);
    becomes("Seen", || verdict(&driver, &hung));
    driver.stop(Signal::SIGTERM);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_frozen_pool_is_hung_although_it_can_be_read() {
    let (mut driver, _disk) = Driver::on_disk();
    driver.stop(Signal::SIGTERM);
    let driver = watched(driver);
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    run(Command::new("fsfreeze").arg("--freeze").arg(&driver.pool));
    // The filesystem is thawed before anything is asserted.
    let noticed = std::panic::catch_unwind(AssertUnwindSafe(|| becomes("Hung", || verdict(&driver, &volume))));
    run(Command::new("fsfreeze").arg("--unfreeze").arg(&driver.pool));
    noticed.unwrap();
    becomes("Seen", || verdict(&driver, &volume));
}

#[tokio::test]
async fn a_mount_does_not_blame_another_pool_and_lets_kubelet_keep_its_record() {
    let mut driver = Driver::prepare();
    let second = driver.path("second");
    driver.extra_args.push(format!("--pool={}", second.display()));
    driver.start();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let superseded = driver.create(claim("first", "a/c")).await.unwrap();
    driver.create(claim("later", "a/c")).await.unwrap();
    let far = driver.create(claim("far", "a/far").at(&second)).await.unwrap();
    fs::rename(&second, driver.path("second-away")).unwrap();
    driver.crash_and_restart();
    let publish = async |volume: &Volume| driver.publish(volume, "target").await;
    assert_fails(publish(&superseded).await, Code::NotFound, "a newer claim adopted its data");
    assert_fails(publish(&far).await, Code::FailedPrecondition, &format!("is not in {}", driver.pool.display()));
    fs::rename(&driver.pool, driver.path("away")).unwrap();
    let own = format!("pool {} is not available", driver.pool.display());
    assert_fails(publish(&volume).await, Code::FailedPrecondition, &own);

    // This is what a restart of the node leaves of a mount.
    fs::create_dir(driver.path("target")).unwrap();
    assert_fails(publish(&volume).await, Code::Unavailable, &own);
    driver.unpublish(&volume, "target").await.unwrap();
    assert!(!driver.path("target").exists());
}

#[tokio::test]
async fn in_a_cluster_a_snapshot_without_room_is_refused_for_good() {
    let mut driver = Driver::plain();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    driver.stop(Signal::SIGTERM);
    // A stand-in for an API server, which never answers.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = serde_json::json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", server.local_addr().unwrap())}}],
    });
    fs::write(driver.path("kubeconfig"), kubeconfig.to_string()).unwrap();
    let mut command = driver.command();
    command.args(["--steer-claims", "--reserve=900Ti"]).env_clear().env("KUBECONFIG", driver.path("kubeconfig"));
    driver.start_as(&mut command);
    assert_fails(driver.snapshot("s", &volume).await, Code::FailedPrecondition, "must keep");
}
