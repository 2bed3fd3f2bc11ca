use crate::prelude::*;

#[tokio::test]
async fn retries_give_the_same_volume_even_while_the_first_try_runs() {
    let driver = Driver::plain();
    let tries = (0..16).map(|_| driver.create(claim("r", "a/b").with("reuseExisting", "false")));
    let mut volumes = futures::future::try_join_all(tries).await.unwrap();
    volumes.dedup();
    assert_eq!(volumes.len(), 1);
    assert_eq!(entries(&driver.pool.join("a")), ["b"]);
    assert_eq!(volumes[0].accessible_topology[0].segments["homelab.mortenolsen.pro/node"], "node1");
}

#[tokio::test]
async fn the_same_name_with_other_wishes_is_refused() {
    let driver = Driver::plain();
    driver.create(claim("r", "a/b")).await.unwrap();
    assert_fails(driver.create(claim("r", "a/b").bytes(2 * GIB)).await, Code::AlreadyExists, "another size");
    assert_fails(driver.create(claim("r", "a/c")).await, Code::AlreadyExists, "other parameters");
    assert_fails(
        driver.create(claim("r", "a/b").at(&driver.pool.join("x"))).await,
        Code::AlreadyExists,
        "other parameters",
    );
}

#[tokio::test]
async fn without_claim_metadata_the_request_names_the_directory() {
    let driver = Driver::plain();
    let mut request = claim("My-Volume", "a/b");
    request.0.parameters = [("hello".into(), "world".into())].into();
    assert_eq!(data(&driver.create(request).await.unwrap()), driver.pool.join("My-Volume"));
    assert_has(&driver.log(), "hello");
}

#[tokio::test]
async fn bad_requests_name_their_cause() {
    let driver = Driver::plain();
    let changed = |change: fn(&mut CreateVolumeRequest)| {
        let mut request = claim("r", "a/b");
        change(&mut request.0);
        request
    };
    for (request, cause) in [
        (claim("r", "a/b").with("reuseExisting", "yes"), "allowed are true, false"),
        (claim("r", "a/b").with("backend", "zfs"), "allowed are directory, image"),
        (claim("r", "a/b").with("enforceSize", "sometimes"), "allowed are auto, required, never"),
        (claim("r", "a/b").image("zfs"), "allowed are ext4, xfs"),
        (claim("r", "a/b").bytes(-1), "negative"),
        (
            changed(|request| request.capacity_range = Some(CapacityRange { required_bytes: 2, limit_bytes: 1 })),
            "exceed",
        ),
        (changed(|request| request.volume_capabilities[0] = block()), "block"),
        (changed(|request| request.volume_capabilities[0] = capability(Mode::Unknown, &[])), "access mode"),
        (
            changed(|request| request.volume_capabilities[0] = capability(Mode::SingleNodeWriter, &["vers=4"])),
            "\"vers\"",
        ),
    ] {
        assert_fails(driver.create(request).await, Code::InvalidArgument, cause);
    }
    let elsewhere = changed(|request| {
        let requisite = vec![Topology { segments: [("homelab.mortenolsen.pro/node".into(), "node2".into())].into() }];
        request.accessibility_requirements = Some(TopologyRequirement { requisite, preferred: vec![] });
    });
    assert_fails(driver.create(elsewhere).await, Code::ResourceExhausted, "leaves out node node1");
    assert_eq!(entries(&driver.pool), [".homelab"]);
}

#[tokio::test]
async fn paging_misses_nothing_when_volumes_go_meanwhile() {
    let driver = Driver::plain();
    let mut expected = Vec::new();
    for number in 0..7 {
        expected.push(driver.create(claim(&format!("r{number}"), &format!("a/v{number}"))).await.unwrap().volume_id);
    }
    expected.sort();
    let (mut seen, mut token) = (Vec::new(), String::new());
    for size in [3, 3, 1] {
        let (ids, next) = driver.list(3, &token).await.unwrap();
        assert_eq!(ids.len(), size);
        driver.delete(&Volume { volume_id: ids[size - 1].clone(), ..Volume::default() }).await.unwrap();
        seen.extend(ids);
        token = next;
    }
    assert_eq!((seen, token), (expected, String::new()));
    assert_fails(driver.list(1, "nonsense").await, Code::Aborted, "starting_token");
}
