//! The Jobs that dump and restore databases.

use k8s_openapi::{
    api::{batch::v1::Job, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::workload;
use crate::frame::{Outcome, api, lineage::Owner};

/// Where a script finds the claim with the dumps.
const DUMPS: &str = "/dumps";
/// Bounds a Job whose pod never starts, so that it is reported as failed.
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
    // With this label it would get a Service's traffic.
    template["metadata"]["labels"]["app"] = Value::Null;
    template["spec"]["restartPolicy"] = json!("Never");
    template["spec"]["terminationGracePeriodSeconds"] = json!(1);
    json!({"backoffLimit": 0, "activeDeadlineSeconds": DEADLINE_SECONDS, "template": template})
}

/// `None` while it runs.
pub async fn ending(client: &Client, job: &Job) -> Outcome<Option<Ending>> {
    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut ends = conditions.filter(|it| it.status == "True" && matches!(it.type_.as_str(), "Complete" | "Failed"));
    let Some((end, time)) = ends.find_map(|end| Some((end, end.last_transition_time.clone()?))) else {
        return Ok(None);
    };
    if end.type_ == "Complete" {
        return Ok(Some(Ending { time, failure: None }));
    }
    let selector = [("batch.kubernetes.io/controller-uid", job.uid().unwrap_or_default())];
    let pods: Vec<Pod> = api::list(client, &job.namespace().unwrap_or_default(), selector).await?;
    let containers = pods.into_iter().filter_map(|pod| pod.status?.container_statuses).flatten();
    let said = containers.filter_map(|container| container.state?.terminated?.message).next_back();
    let why = said.or(end.message.clone()).unwrap_or_default().trim().replace('\n', "; ");
    // The cause comes last.
    let why = &why[why.ceil_char_boundary(why.len().saturating_sub(600))..];
    Ok(Some(Ending { time, failure: Some(why.into()) }))
}
