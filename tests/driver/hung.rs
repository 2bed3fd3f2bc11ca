//! A pool that stops answering, beside one that does not.

use std::{
    path::PathBuf,
    process::Child,
    time::{Duration, Instant},
};

use futures::future::join_all;
use nix::{
    mount::{MntFlags, umount2},
    sys::signal::kill,
    unistd::Pid,
};
use tonic::Status;

use crate::prelude::*;

/// Longer than any call here may take, and shorter than any caller's own timeout.
const SOON: Duration = Duration::from_secs(9);

/// A FUSE filesystem whose server is a child of the test.
pub struct Bindfs {
    server: Child,
    pub point: PathBuf,
}

impl Bindfs {
    /// Mounts one, and makes it the driver's second pool.
    pub fn for_second_pool(driver: &mut Driver) -> Self {
        let (behind, point) = (driver.path("behind"), driver.path("second"));
        [&behind, &point].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let mut command = Command::new("bindfs");
        // Without caches, each call that touches the pool hangs.
        command.args(["-f", "-o", "attr_timeout=0,entry_timeout=0"]).arg(&behind).arg(&point);
        let server = command.spawn().unwrap();
        becomes(1, || disk::mounts_at(&point).len());
        driver.extra_args.push(format!("--pool={}", point.display()));
        Self { server, point }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.server.id().try_into().unwrap()), signal).unwrap();
        if signal == Signal::SIGSTOP {
            // Its threads go on answering until the signal has reached them.
            let tasks = PathBuf::from(format!("/proc/{}/task", self.server.id()));
            let is_stopped = |task| fs::read_to_string(tasks.join(task).join("stat")).unwrap().contains(") T ");
            becomes(true, || entries(&tasks).into_iter().all(is_stopped));
        }
    }
}

impl Drop for Bindfs {
    fn drop(&mut self) {
        stop(&mut self.server, Signal::SIGKILL);
        let _ = umount2(&self.point, MntFlags::MNT_DETACH);
    }
}

/// Thaws a loop filesystem even if its test fails.
struct Frozen<'a>(&'a Path);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        run(Command::new("fsfreeze").arg("-u").arg(self.0));
    }
}

async fn soon<T>(call: impl Future<Output = T>) -> T {
    tokio::time::timeout(SOON, call).await.expect("the call hangs")
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(outcome: Result<T, Status>, pool: &Path) {
    assert_fails(outcome, Code::Unavailable, &format!("pool {} does not answer", pool.display()));
}

fn threads(driver: &Driver) -> usize {
    entries(Path::new(&format!("/proc/{}/task", driver.pid()))).len()
}

fn await_ready(driver: &Driver) {
    becomes(true, || driver.get("/readyz").contains("200 OK"));
}

/// Takes a volume of the first pool through every call.
async fn use_first_pool(driver: &Driver, name: &str) {
    let volume = with_note(driver, claim(&format!("first-{name}"), name)).await;
    assert_note(&driver.publish(&volume, "healthy").await.unwrap());
    assert!(!driver.stats(&volume, "healthy").await.volume_condition.unwrap().abnormal);
    driver.expand(&volume, "healthy", 2 * GIB).await.unwrap();
    let snapshot = driver.snapshot(&format!("first-{name}"), &volume).await.unwrap();
    let request = ListSnapshotsRequest { snapshot_id: snapshot.snapshot_id.clone(), ..Default::default() };
    assert_eq!(driver.controller().list_snapshots(request).await.unwrap().into_inner().entries.len(), 1);
    let restored = driver.create(claim("restored", "a/restored").bytes(2 * GIB).restoring(&snapshot)).await.unwrap();
    assert!(driver.capacity().await > 0);
    driver.unpublish(&volume, "healthy").await.unwrap();
    driver.delete_snapshot(&snapshot).await.unwrap();
    driver.delete(&restored).await.unwrap();
    driver.delete(&volume).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_hung_pool_stops_only_its_own_calls_and_holds_few_threads() {
    disk::enter_private_namespace();
    let mut driver = Driver::prepare();
    let hung = Bindfs::for_second_pool(&mut driver);
    let pool = &hung.point;
    driver.serve_http();
    driver.start();
    let on_hung = |name: &str| claim(name, &format!("a/{name}")).at(pool);
    let (volume, ending) = (with_note(&driver, on_hung("same")).await, with_note(&driver, on_hung("ending")).await);
    driver.publish(&volume, "target").await.unwrap();
    driver.publish(&ending, "ending").await.unwrap();
    driver.delete(&with_note(&driver, on_hung("awaited")).await).await.unwrap();
    for command in ["trash put a/awaited", "trash restore a/awaited"] {
        run(driver.cli(command).env("HOMELAB_POOLS", pool));
    }
    driver.crash_and_restart();

    hung.signal(Signal::SIGSTOP);
    // More calls than the driver has threads for arrive before it knows, and then again.
    for _ in 0..2 {
        let mut controller = driver.controller();
        controller.controller_get_capabilities(ControllerGetCapabilitiesRequest {}).await.unwrap();
        let retries = (0..600).map(|number| {
            let (mut controller, request) = (controller.clone(), on_hung(&format!("new{}", number % 50)));
            async move { controller.create_volume(request.0).await }
        });
        let clones = (0..20).map(|n| driver.create(claim(&format!("clone{n}"), &format!("b/{n}")).cloning(&volume)));
        let (published, snapshot, retries, clones, ()) = soon(async {
            tokio::join!(
                driver.publish(&volume, "other"),
                driver.snapshot("s", &volume),
                join_all(retries),
                join_all(clones),
                // It has the same path in its pool as the volume whose calls hang.
                use_first_pool(&driver, "a/same"),
            )
        })
        .await;
        assert_names(published, pool);
        assert_names(snapshot, pool);
        retries.into_iter().for_each(|outcome| assert_names(outcome, pool));
        clones.into_iter().for_each(|outcome| assert_names(outcome, pool));
        assert!(threads(&driver) < 70, "{} threads", threads(&driver));
    }

    soon(async {
        let stats = driver.stats(&volume, "target").await.volume_condition.unwrap();
        for condition in [stats, driver.condition(&volume).await.unwrap()] {
            assert!(condition.abnormal && condition.message.contains("does not answer"), "{condition:?}");
        }
        assert_names(driver.delete(&volume).await, pool);
        assert_names(driver.controller().list_snapshots(ListSnapshotsRequest::default()).await, pool);
        let parameters = [("storageLocation".into(), pool.display().to_string())].into();
        assert_names(
            driver.controller().get_capacity(GetCapacityRequest { parameters, ..Default::default() }).await,
            pool,
        );
        assert_eq!(driver.list(0, "").await.unwrap().0.len(), 2);
        assert_fails(driver.create(claim("empty", "a/awaited")).await, Code::FailedPrecondition, "data waits");
        driver.unpublish(&ending, "ending").await.unwrap();
    })
    .await;
    assert!(!driver.path("ending").exists());
    assert_has(&driver.get("/healthz"), "200 OK");
    assert_has(&driver.get("/readyz"), &format!("pool {} does not answer", pool.display()));

    // The first pool's maintenance goes on.
    let stage = driver.pool.join(".homelab/staging/abandoned");
    fs::create_dir_all(&stage).unwrap();
    becomes(false, || stage.exists());

    hung.signal(Signal::SIGCONT);
    await_ready(&driver);
    assert_note(&driver.publish(&volume, "other").await.unwrap());
    assert!(data(&driver.create(on_hung("new0")).await.unwrap()).is_dir());
    assert_note(&data(&driver.create(on_hung("awaited")).await.unwrap()));
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn the_driver_starts_and_stops_beside_a_hung_pool() {
    disk::enter_private_namespace();
    let mut driver = Driver::prepare();
    let hung = Bindfs::for_second_pool(&mut driver);
    driver.serve_http();
    driver.start();
    let volume = with_note(&driver, claim("r", "a/b").at(&hung.point)).await;
    driver.publish(&volume, "target").await.unwrap();
    driver.stop(Signal::SIGKILL);

    hung.signal(Signal::SIGSTOP);
    let started = Instant::now();
    driver.start();
    assert!(started.elapsed() < SOON);
    soon(use_first_pool(&driver, "a/b")).await;
    // The driver has not read this pool's records, and must not take the volume for one that is gone.
    assert_names(soon(driver.delete(&volume)).await, &hung.point);
    soon(driver.unpublish(&volume, "target")).await.unwrap();
    hung.signal(Signal::SIGCONT);
    await_ready(&driver);
    assert_note(&driver.publish(&volume, "target").await.unwrap());

    hung.signal(Signal::SIGSTOP);
    assert_names(soon(driver.publish(&volume, "other")).await, &hung.point);
    let started = Instant::now();
    // The clients' connections must be served while the driver closes them.
    driver.signal(Signal::SIGTERM);
    while driver.path("csi.sock").exists() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(driver.stop(Signal::SIGTERM).success() && started.elapsed() < SOON);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_frozen_pool_counts_as_hung() {
    disk::enter_private_namespace();
    let mut driver = Driver::prepare();
    let pool = driver.path("second");
    disk::Disk::ext4(driver.path("second.img")).mount(&pool);
    driver.extra_args.push(format!("--pool={}", pool.display()));
    driver.serve_http();
    driver.start();
    run(Command::new("fsfreeze").arg("-f").arg(&pool));
    let frozen = Frozen(&pool);
    assert_names(soon(driver.create(claim("r", "a/b").at(&pool))).await, &pool);
    soon(use_first_pool(&driver, "a/b")).await;
    drop(frozen);
    await_ready(&driver);
    driver.create(claim("r", "a/b").at(&pool)).await.unwrap();
}

/// To describe a loop device, the kernel asks the filesystem that its file is on.
#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_image_is_served_while_one_of_the_same_name_hangs() {
    disk::enter_private_namespace();
    let mut driver = Driver::prepare();
    let hung = Bindfs::for_second_pool(&mut driver);
    driver.start();
    let request = |name| claim(name, name).image("raw").bytes(MIB);
    let stuck = driver.create(request("a/namesake").at(&hung.point)).await.unwrap();
    driver.publish_as(&stuck, "stuck", block(), false).await.unwrap();

    hung.signal(Signal::SIGSTOP);
    let volume = driver.create(request("b/namesake")).await.unwrap();
    soon(async {
        for target in ["one", "two"] {
            driver.publish_as(&volume, target, block(), false).await.unwrap();
        }
        assert_eq!(disk::loop_devices_below(&driver.pool).len(), 1);
        for target in ["one", "two"] {
            driver.unpublish(&volume, target).await.unwrap();
        }
        driver.delete(&volume).await.unwrap();
    })
    .await;
    hung.signal(Signal::SIGCONT);
    driver.unpublish(&stuck, "stuck").await.unwrap();
}
