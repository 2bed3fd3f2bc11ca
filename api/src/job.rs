//! How a Job ended. The operator runs Jobs for dumps, and a migration runs them to move data.

use k8s_openapi::{
    api::{batch::v1::Job, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::ResourceExt;

/// How much of a failed pod's output is kept. It is the end, because that is where the cause is.
const FAILURE_BYTES: usize = 600;

pub struct End {
    pub time: Time,
    pub succeeded: bool,
    /// What Kubernetes says about it.
    message: Option<String>,
}

impl End {
    /// Returns `None` while the Job runs.
    pub fn of(job: &Job) -> Option<Self> {
        let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let mut ends =
            conditions.filter(|it| it.status == "True" && matches!(it.type_.as_str(), "Complete" | "Failed"));
        ends.find_map(|end| {
            Some(Self {
                time: end.last_transition_time.clone()?,
                succeeded: end.type_ == "Complete",
                message: end.message.clone(),
            })
        })
    }

    /// Says why the Job failed, in the words of its pods if they left any.
    pub fn failure(&self, pods: Vec<Pod>) -> String {
        let why = output(pods).or(self.message.clone()).unwrap_or_default().trim().replace('\n', "; ");
        why[why.ceil_char_boundary(why.len().saturating_sub(FAILURE_BYTES))..].into()
    }
}

/// The termination message of the last of a Job's pods that left one.
pub fn output(pods: Vec<Pod>) -> Option<String> {
    let containers = pods.into_iter().filter_map(|pod| pod.status?.container_statuses).flatten();
    containers.filter_map(|container| container.state?.terminated?.message).next_back()
}

/// The key and the value of the label that a Job's pods have.
pub fn pod_label(job: &Job) -> (&'static str, String) {
    ("batch.kubernetes.io/controller-uid", job.uid().unwrap_or_default())
}
