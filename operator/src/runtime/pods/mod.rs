//! Why a pod does not run, and what cures that.

use homelab_api::{ObjectName, Reason};
use k8s_openapi::{
    api::core::v1::{ContainerStateTerminated, ContainerStatus, Event, Node, Pod},
    jiff::Timestamp,
};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::Halt;

/// The exit code with which a start script refuses its data. Its termination message then has the cause and the cure.
const REFUSED: i32 = 78;
/// The exit code with which a start script says that another server has the lock on its volume.
const LOCKED: i32 = 75;
/// How much of kubelet's or a program's words is passed on, so that the cure after them fits into a condition.
const QUOTE_BYTES: usize = 600;

/// What differs between workloads.
pub struct Workload<'a> {
    /// The reason to give when the start script refuses.
    pub refusal: Reason,
    /// Where a user sets the pod's `resources`.
    pub resources: &'a str,
}

/// What the pod's own status leaves out.
#[derive(Default)]
struct Surroundings {
    warnings: Vec<Event>,
    cordoned: Vec<String>,
}

/// Says why a pod that is not ready is not.
pub async fn explain(client: &Client, pod: &Pod, workload: &Workload<'_>) -> Halt {
    // Both lists only add detail, so the pod's status has to do where they fail.
    let mut around = Surroundings::default();
    if unschedulable(pod).is_some() {
        let params = ListParams::default().fields("spec.unschedulable=true");
        let nodes = Api::<Node>::all(client.clone()).list_metadata(&params).await;
        around.cordoned = nodes.into_iter().flatten().map(|node| node.name_any()).collect();
    } else {
        let selector = format!("type=Warning,involvedObject.uid={}", pod.uid().unwrap_or_default());
        let events = Api::<Event>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        around.warnings = events.list(&ListParams::default().fields(&selector)).await.into_iter().flatten().collect();
    }
    judge(pod, &around, workload)
}

fn unschedulable(pod: &Pod) -> Option<&str> {
    let mut conditions = pod.status.as_ref()?.conditions.as_ref()?.iter();
    conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False")?.message.as_deref()
}

fn judge(pod: &Pod, around: &Surroundings, workload: &Workload) -> Halt {
    let name = ObjectName::of(pod);
    let kubectl = format!("kubectl -n {}", name.namespace);
    let cannot_start = |why: String| Halt::waiting(Reason::Starting, format!("Pod {name} cannot start yet: {why}"));
    let container = pod.status.as_ref().and_then(|it| it.container_statuses.as_ref()?.first().cloned());
    let ContainerStatus { state, last_state, ready, started, restart_count, .. } = container.unwrap_or_default();
    // Only kubelet marks a container as not ready, and only kubelet can end a pod that is being deleted.
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    if ready && conditions.any(|it| it.type_ == "Ready" && it.status != "True") {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default();
        let message = format!("Pod {name} is on a node that does not answer; see kubectl get node {node}");
        return Halt::waiting(Reason::NotReady, message);
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return Halt::waiting(Reason::Restarting, format!("Pod {name} is shutting down"));
    }
    if let Some(message) = unschedulable(pod) {
        return cannot_start(no_node(message, &around.cordoned, &kubectl, workload));
    }
    let (state, last_exit) = (state.unwrap_or_default(), last_state.and_then(|it| it.terminated));
    let exit = state.terminated.or(last_exit);

    // A warning from before the container's last start is over, and so is an exit from before the last warning.
    let running_since = state.running.as_ref().and_then(|it| it.started_at.as_ref());
    let last_start = running_since.or(exit.as_ref().and_then(|it| it.started_at.as_ref())).map(|time| time.0);
    let warning = |reasons: &[&str]| {
        let about = around.warnings.iter().filter(|it| it.reason.as_deref().is_some_and(|it| reasons.contains(&it)));
        let newest = about.max_by_key(|it| time_of(it)).filter(|it| time_of(it) > last_start)?;
        newest.message.as_deref().map(quote)
    };
    if let Some(why) = warning(&["FailedMount", "FailedAttachVolume"]) {
        return cannot_start(format!("its volume does not mount: {why}. To check the disks: kubectl homelab doctor"));
    }
    let is_routine = |reason: &str| ["ContainerCreating", "PodInitializing", "CrashLoopBackOff"].contains(&reason);
    if let Some(waiting) = state.waiting.filter(|it| !it.reason.as_deref().is_some_and(is_routine))
        && let Some(why) = waiting.message.as_deref().map(quote)
    {
        let is_image = waiting.reason.is_some_and(|reason| reason.contains("Image"));
        let cure = if is_image { ". Correct the image's name, or let the node reach its registry" } else { "" };
        return cannot_start(format!("{why}{cure}"));
    }
    let has_started = state.running.is_some() && started == Some(true);
    // The exit code of a container that ended with its node is unknown, and no fault of its own.
    if let Some(exit) = exit.filter(|it| !has_started && it.exit_code != 0 && it.reason.as_deref() != Some("Unknown")) {
        return crash(&name, &exit, restart_count > 0, workload);
    }
    if let Some(why) = warning(&["FailedCreatePodSandBox"]).filter(|_| state.running.is_none()) {
        return cannot_start(why.into());
    }
    if let Some(why) = warning(&["Unhealthy"]).filter(|why| !ready && why.contains("No space left on device")) {
        let cure = "Raise the size of its claim, or free space in its pool: kubectl homelab volumes";
        return Halt::waiting(Reason::NotReady, format!("Pod {name} has a full volume: {why}. {cure}"));
    }
    // No watch reports an Event, so a pod without a known cause is looked at again soon.
    let state =
        if has_started && !ready { &format!("not ready; see {kubectl} logs {}", name.name) } else { "starting" };
    Halt::polling(Reason::Starting, format!("Pod {name} is {state}"))
}

fn time_of(event: &Event) -> Option<Timestamp> {
    let repeated = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
    event.last_timestamp.as_ref().map(|time| time.0).or(repeated.or(event.event_time.as_ref()).map(|time| time.0))
}

fn quote(text: &str) -> &str {
    let text = text.trim().trim_end_matches('.');
    &text[..text.floor_char_boundary(QUOTE_BYTES)]
}

fn crash(pod: &ObjectName, exit: &ContainerStateTerminated, again: bool, workload: &Workload) -> Halt {
    let said = exit.message.as_deref().unwrap_or_default().trim();
    if exit.reason.as_deref() == Some("OOMKilled") {
        let message =
            format!("Pod {pod} ran out of memory and was killed; raise limits.memory in {}", workload.resources);
        return if again {
            Halt::stalled(Reason::OutOfMemory, message)
        } else {
            Halt::waiting(Reason::OutOfMemory, message)
        };
    }
    if exit.exit_code == REFUSED && !said.is_empty() {
        return Halt::stalled(workload.refusal, said);
    }
    if exit.exit_code == LOCKED && !said.is_empty() {
        let cure = format!("To find its pod: kubectl -n {} describe pvc", pod.namespace);
        return Halt::waiting(Reason::Starting, format!("Pod {pod}: {}. {cure}", quote(said)));
    }
    // A server's last lines often say only that it has stopped.
    let fatal = said.lines().rfind(|line| line.contains("FATAL:") || line.contains("PANIC:"));
    let why = quote(fatal.or(said.lines().next_back()).or(exit.reason.as_deref()).unwrap_or_default());
    let logs = format!("kubectl -n {} logs {} --previous", pod.namespace, pod.name);
    Halt::waiting(Reason::Crashed, format!("Pod {pod} exited with code {}: {why}. For more: {logs}", exit.exit_code))
}

/// Shortens the scheduler's message, which is like `0/2 nodes are available: 1 this, 1 that. preemption: …`.
fn no_node(message: &str, cordoned: &[String], kubectl: &str, workload: &Workload) -> String {
    let list = message.split_once("are available: ").map_or(message, |(_, list)| list);
    let list = list.split(". ").next().unwrap_or(list).trim_end_matches('.');
    let mut causes = Vec::new();
    for part in list.split(", ").map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ')) {
        causes.push(if part.contains("were unschedulable") && !cordoned.is_empty() {
            format!("node {} is cordoned (kubectl uncordon {})", cordoned.join(", "), cordoned.join(" "))
        } else if let Some(resource) = part.strip_prefix("Insufficient ") {
            format!("too little {resource} is free (lower the requests in {})", workload.resources)
        } else if part.contains("untolerated taint") {
            "a node is down or tainted (kubectl describe nodes)".into()
        } else if part.contains("unbound immediate") {
            format!("its claim has no volume yet ({kubectl} describe pvc)")
        } else if part.contains("olume") && part.contains("node affinity") {
            // Every node but the volume's says this.
            continue;
        } else {
            quote(part).into()
        });
    }
    if causes.is_empty() {
        return "the node of its volume is not in the cluster (kubectl get nodes)".into();
    }
    causes.join(", and ")
}

#[cfg(test)]
mod tests;
