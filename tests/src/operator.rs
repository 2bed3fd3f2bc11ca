//! The lab's operator: restarting it, running it as a local process, and seeing what it writes.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus},
    thread::sleep,
    time::Duration,
};

use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    becomes, eventually,
    lab::{Namespace, directory, text},
    program, stop,
};

/// This repeats `tests/cluster/values.yaml`.
const RESYNC: Duration = Duration::from_secs(10);
const ACCOUNT: &str = "system:serviceaccount:homelab:homelab-operator";
const PODS: &str = "--selector=app.kubernetes.io/name=homelab-operator";
const DEPLOYMENT: &str = "deployment/homelab-operator";

static EARLIER_LOGS: Mutex<String> = Mutex::new(String::new());

fn home() -> Namespace {
    Namespace::existing("homelab")
}

/// The lab operator's `--bootstrap` flag, with these parts replaced.
pub fn lab_bootstrap(parts: Value) -> String {
    let args = home().field(DEPLOYMENT, "/spec/template/spec/containers/0/args");
    let given = args.as_array().unwrap().iter().find_map(|arg| text(arg).strip_prefix("--bootstrap=")).unwrap();
    let mut spec: Value = serde_json::from_str(given).unwrap();
    spec.as_object_mut().unwrap().extend(parts.as_object().unwrap().clone());
    format!("--bootstrap={spec}")
}

/// Of this pod and those before it.
pub fn operator_logs() -> String {
    EARLIER_LOGS.lock().clone() + &home().kubectl(&["logs", DEPLOYMENT])
}

/// The operator has no pod until this is dropped.
pub struct Paused(());

pub fn pause_operator() -> Paused {
    let logs = operator_logs();
    *EARLIER_LOGS.lock() = logs;
    home().kubectl(&["scale", DEPLOYMENT, "--replicas=0"]);
    becomes("", || home().kubectl(&["get", "pods", PODS, "--output=name"]));
    Paused(())
}

impl Drop for Paused {
    fn drop(&mut self) {
        home().kubectl(&["scale", DEPLOYMENT, "--replicas=1"]);
        home().kubectl(&["rollout", "status", DEPLOYMENT, "--timeout=100s"]);
    }
}

pub fn restart_operator() {
    drop(pause_operator());
}

/// All of its requests to change something, besides its Lease.
pub fn operator_writes() -> Vec<String> {
    let log = fs::read_to_string(directory().join("audit.log")).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let own = events.filter(|event| event["user"]["username"] == ACCOUNT && event["objectRef"]["resource"] != "leases");
    own.map(|event| format!("{} {}", text(&event["verb"]), text(&event["requestURI"]))).collect()
}

/// The requests to change something whose URL holds one of `parts`, from a restart until after a full resync.
pub fn writes_across_a_restart(parts: &[&str]) -> Vec<String> {
    let writes = || -> Vec<String> {
        operator_writes().into_iter().filter(|request| parts.iter().any(|part| request.contains(part))).collect()
    };
    let before = eventually(|| {
        let before = writes().len();
        sleep(Duration::from_secs(2));
        if writes().len() == before { Ok(before) } else { Err("still writing") }
    });
    assert!(before > 0, "the audit log shows no write at all");
    restart_operator();
    sleep(RESYNC + Duration::from_secs(3));
    writes().split_off(before)
}

/// The operator as a process of this machine, with the administrator's rights.
pub struct LocalOperator {
    process: Child,
    log: PathBuf,
}

impl LocalOperator {
    pub fn start(args: &[&str]) -> Self {
        let log = directory().join("local-operator.log");
        let process =
            Command::new(program("homelab-operator")).args(args).stderr(File::create(&log).unwrap()).spawn().unwrap();
        Self { process, log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        stop(&mut self.process, signal)
    }
}

impl Drop for LocalOperator {
    fn drop(&mut self) {
        self.stop(Signal::SIGKILL);
    }
}
