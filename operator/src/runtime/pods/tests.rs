use serde_json::{Value, json};

use super::*;

const WORKLOAD: Workload = Workload { refusal: Reason::DamagedData, resources: "spec.resources" };

fn at(second: u32) -> String {
    format!("2026-01-01T00:00:{second:02}Z")
}

fn told(status: Value, warnings: &[(&str, u32, &str)]) -> Halt {
    let pod = serde_json::from_value(json!({"metadata": {"namespace": "a", "name": "p"}, "status": status})).unwrap();
    let event = |(reason, second, message): &(&str, u32, &str)| {
        let event = json!({"metadata": {}, "involvedObject": {}, "reason": reason, "lastTimestamp": at(*second), "message": message});
        serde_json::from_value(event).unwrap()
    };
    let around = Surroundings { warnings: warnings.iter().map(event).collect(), cordoned: vec!["node2".into()] };
    judge(&pod, &around, &WORKLOAD)
}

/// The status of a pod whose container started at second 10, ended like this, and is now in `state`.
fn after(code: i32, reason: &str, message: &str, state: Value) -> Value {
    let exit = json!({"exitCode": code, "reason": reason, "message": message, "startedAt": at(10)});
    let started = state["running"].is_object();
    json!({"containerStatuses": [{
        "name": "c", "image": "i", "imageID": "", "ready": false, "started": started, "restartCount": 1,
        "state": state, "lastState": {"terminated": exit},
    }]})
}

fn backing_off() -> Value {
    json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 10s"}})
}

#[test]
fn the_later_of_a_crash_and_a_failed_mount_is_the_cause() {
    let crashed = || after(1, "Error", "FATAL: no such file\nLOG: shut down", backing_off());
    assert_eq!(
        told(crashed(), &[("FailedMount", 5, "no disk")]).message(),
        "Pod a/p exited with code 1: FATAL: no such file. For more: kubectl -n a logs p --previous"
    );
    let message = told(crashed(), &[("FailedMount", 20, "no disk"), ("FailedMount", 15, "earlier")]).message();
    assert!(message.contains("does not mount: no disk") && !message.contains("FATAL"), "{message}");
    assert_eq!(told(after(255, "Unknown", "LOG: stale", backing_off()), &[]).message(), "Pod a/p is starting");
}

#[test]
fn what_needs_a_person_is_stalled_until_the_container_has_started() {
    let killed = told(after(137, "OOMKilled", "loading", backing_off()), &[]);
    assert!(killed.is_stalled() && killed.message().ends_with("raise limits.memory in spec.resources"), "{killed:?}");
    assert_eq!(told(after(78, "Error", "do this", backing_off()), &[]), Halt::stalled(Reason::DamagedData, "do this"));
    let running = after(137, "OOMKilled", "", json!({"running": {"startedAt": at(20)}}));
    let full = told(running, &[("Unhealthy", 30, "Readiness probe failed: MISCONF No space left on device")]);
    assert!(full.message().contains("has a full volume"), "{full:?}");
    let no_image = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    assert!(told(after(1, "Error", "stale", no_image), &[]).message().contains("no such image. Correct"));
}

#[test]
fn a_silent_node_is_still_named_once_its_pod_is_evicted() {
    let pod = |ready: &str| {
        let container = json!({"name": "c", "image": "i", "imageID": "", "ready": true, "restartCount": 0});
        json!({
            "metadata": {"namespace": "a", "name": "p", "deletionTimestamp": at(30)},
            "spec": {"nodeName": "node2", "containers": []},
            "status": {"conditions": [{"type": "Ready", "status": ready}], "containerStatuses": [container]},
        })
    };
    let told = |pod| judge(&serde_json::from_value(pod).unwrap(), &Surroundings::default(), &WORKLOAD).message();
    assert_eq!(told(pod("False")), "Pod a/p is on a node that does not answer; see kubectl get node node2");
    assert_eq!(told(pod("True")), "Pod a/p is shutting down");
}

#[test]
fn the_schedulers_message_is_cut_to_its_causes() {
    let elsewhere = "1 node(s) didn't match PersistentVolume's node affinity";
    for (causes, expected) in [
        (format!("{elsewhere}, 1 node(s) were unschedulable"), "node node2 is cordoned (kubectl uncordon node2)"),
        ("2 Insufficient cpu".into(), "too little cpu is free (lower the requests in spec.resources)"),
        (elsewhere.into(), "the node of its volume is not in the cluster (kubectl get nodes)"),
        ("2 node(s) didn't have free ports".into(), "node(s) didn't have free ports"),
    ] {
        let message = format!("0/2 nodes are available: {causes}. preemption: 0/2 nodes are available: 2 No victims.");
        let status = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]});
        assert_eq!(told(status, &[]).message(), format!("Pod a/p cannot start yet: {expected}"));
    }
}
