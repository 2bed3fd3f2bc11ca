//! The Jobs that dump and restore databases.

use homelab_api::job::{End, pod_label};
use k8s_openapi::{api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::Time};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::workload;
use crate::runtime::{Outcome, Owner, list_labelled};

/// Where a script finds the claim with the dumps.
const DUMPS: &str = "/dumps";
/// The longest that a Job may take. One whose pod never starts is then reported as failed.
const DEADLINE_SECONDS: u32 = 12 * 3600;

pub struct Script<'a> {
    pub image: &'a str,
    pub text: &'a str,
    pub variables: Vec<(&'a str, String)>,
    /// The Secret whose `username` and `password` log in.
    pub login: &'a str,
    pub claim: &'a str,
    pub read_only: bool,
}

pub struct Ending {
    pub time: Time,
    /// Why it failed, if it did.
    pub failure: Option<String>,
}

pub fn spec(owner: &Owner, script: &Script) -> Value {
    let plain = script.variables.iter().map(|(name, value)| json!({"name": name, "value": value}));
    let secret = [("PGUSER", "username"), ("PGPASSWORD", "password")]
        .map(|(name, key)| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": script.login, "key": key}}}));
    let container = json!({
        "name": "postgres",
        "image": script.image,
        "command": ["sh", "-c", script.text],
        "env": plain.chain(secret).collect::<Vec<_>>(),
        "workingDir": DUMPS,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "dumps", "mountPath": DUMPS, "readOnly": script.read_only.then_some(true)},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    });
    let volumes = json!([
        {"name": "dumps", "persistentVolumeClaim": {"claimName": script.claim}},
        {"name": "tmp", "emptyDir": {}},
    ]);
    let mut template = workload::pod_template(owner, &[], container, volumes);
    // The pod loses the label `app`, with which it would get the server's traffic.
    template["metadata"]["labels"]["app"] = Value::Null;
    template["spec"]["restartPolicy"] = json!("Never");
    template["spec"]["terminationGracePeriodSeconds"] = json!(1);
    json!({"backoffLimit": 0, "activeDeadlineSeconds": DEADLINE_SECONDS, "template": template})
}

/// Returns `None` while the Job runs.
pub async fn ending(client: &Client, job: &Job) -> Outcome<Option<Ending>> {
    let Some(end) = End::of(job) else { return Ok(None) };
    let failure = match end.succeeded {
        true => None,
        false => {
            Some(end.failure(list_labelled(client, &job.namespace().unwrap_or_default(), [pod_label(job)]).await?))
        }
    };
    Ok(Some(Ending { time: end.time, failure }))
}
