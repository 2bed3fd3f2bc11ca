use homelab_proto::registration::{InfoRequest, RegistrationStatus, registration_client::RegistrationClient};

use crate::prelude::*;

#[test]
fn sigterm_ends_the_driver_cleanly() {
    let mut driver = Driver::plain();
    assert_eq!(fs::metadata(driver.path("csi.sock")).unwrap().mode() & 0o777, 0o600);
    assert!(driver.stop(Signal::SIGTERM).success());
    assert!(!driver.path("csi.sock").exists());
}

#[test]
fn a_socket_in_use_is_not_taken_away() {
    let driver = Driver::plain();
    let mut second = Command::new(program("homelab-csi"));
    second.args(["serve", "--node-id=n", "--endpoint", &driver.endpoint(), "--pool"]).arg(driver.path("second"));
    assert_has(&attempt(&mut second, "").unwrap_err(), "another process is serving");
    assert!(driver.path("csi.sock").exists());
}

#[tokio::test]
async fn health_follows_registration_and_the_pools() {
    let mut driver = Driver::prepare();
    let registry = driver.path("registry");
    driver.serve_http();
    driver.extra_args.push(format!("--registration-dir={}", registry.display()));
    driver.extra_args.push("--driver-name=other.example".into());
    driver.start();
    let get = |path| driver.get(path);
    assert_has(&get("/healthz"), "200 OK");
    assert_has(&get("/readyz"), "kubelet has not registered");

    let socket = format!("unix://{}/other.example-reg.sock", registry.display());
    let mut kubelet = RegistrationClient::new(tonic::transport::Endpoint::from_shared(socket).unwrap().connect_lazy());
    let info = kubelet.get_info(InfoRequest {}).await.unwrap().into_inner();
    assert_eq!((&*info.name, format!("unix://{}", info.endpoint)), ("other.example", driver.endpoint()));
    kubelet
        .notify_registration_status(RegistrationStatus { plugin_registered: true, error: String::new() })
        .await
        .unwrap();
    assert_has(&get("/readyz"), "200 OK");

    fs::rename(&driver.pool, driver.path("away")).unwrap();
    assert_has(&get("/readyz"), "Is the disk mounted?");
    assert_has(&get("/healthz"), "200 OK");
    kubelet
        .notify_registration_status(RegistrationStatus { plugin_registered: false, error: "no".into() })
        .await
        .unwrap();
    assert_has(&get("/healthz"), "503");
}

#[tokio::test]
async fn a_kill_during_creation_leaves_no_directory_that_cannot_be_deleted() {
    let mut driver = Driver::plain();
    for round in 0..20 {
        let requests: Vec<_> = (0..8).map(|n| claim(&format!("r-{round}-{n}"), &format!("a/v-{round}-{n}"))).collect();
        let calls = requests.iter().cloned().map(|request| {
            let mut controller = driver.controller();
            tokio::spawn(async move { controller.create_volume(request.0).await })
        });
        // The first reply finds the other calls at various stages.
        let (first, _, rest) = futures::future::select_all(calls).await;
        driver.crash_and_restart();
        futures::future::join_all(rest).await;
        let mut volumes = Vec::new();
        for request in requests {
            volumes.push(driver.create(request).await.unwrap());
        }
        assert!(volumes.contains(&first.unwrap().unwrap().into_inner().volume.unwrap()));
        for volume in &volumes {
            driver.delete(volume).await.unwrap();
        }
        assert_eq!(entries(&driver.pool), [".homelab"]);
    }
}

#[tokio::test]
async fn logs_can_be_json() {
    let mut driver = Driver::prepare();
    driver.extra_args.push("--log-format=json".into());
    driver.start();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let lines: Vec<serde_json::Value> = driver.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let created = lines.iter().find(|line| line["message"] == "created").unwrap();
    assert_eq!((&created["level"], &created["id"]), (&"INFO".into(), &volume.volume_id.into()));
}
