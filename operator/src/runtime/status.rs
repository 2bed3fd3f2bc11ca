//! Conditions, in the form that `kubectl wait`, Flux and Argo CD read.

use std::time::Duration;

use homelab_api::{
    Address,
    status::{Condition, find},
};
use kube::api::DynamicObject;
use serde::Deserialize;

use super::outcome::{Halt, Outcome, Severity};

/// An Event's note may have no more.
const MESSAGE_BYTES: usize = 1024;

/// What users are told of an outcome.
pub struct Verdict {
    pub conditions: Vec<Condition>,
    /// Whether Ready's reason or message changed, which is worth an Event.
    pub news: bool,
    pub warning: bool,
}

pub struct Moment<'a> {
    pub generation: Option<i64>,
    pub now: &'a str,
}

/// When to come back. `failures` is how many passes in a row failed before this one.
pub fn requeue(severity: Option<Severity>, failures: u32, resync: Duration) -> Duration {
    let backoff = |first: Duration| first.saturating_mul(1 << failures.min(16)).min(resync);
    match severity {
        Some(Severity::Raced) => backoff(Duration::from_millis(20)),
        Some(Severity::Failed) => backoff(Duration::from_millis(500)),
        Some(Severity::Polling) => Duration::from_secs(2),
        Some(Severity::Waiting | Severity::Stalled) | None => resync,
    }
}

pub fn judge(outcome: &Outcome, before: &[Condition], moment: &Moment) -> Verdict {
    let (severity, reason, message) = match outcome {
        Ok(()) => (None, "Ready", "Up to date"),
        Err(Halt { severity, reason, message }) => (Some(*severity), *reason, message.as_str()),
    };
    let message = &message[..message.floor_char_boundary(MESSAGE_BYTES)];
    if severity == Some(Severity::Raced) {
        return Verdict { conditions: before.to_vec(), news: false, warning: false };
    }
    let condition = |kind: &str, holds: bool| {
        let status = if holds { "True" } else { "False" };
        let unchanged = find(before, kind).filter(|old| old.status == status);
        Condition {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: if holds || kind == "Ready" { message.into() } else { String::new() },
            observed_generation: moment.generation,
            last_transition_time: unchanged
                .and_then(|old| old.last_transition_time.clone())
                .or(Some(moment.now.into())),
        }
    };
    let stalled = severity == Some(Severity::Stalled);
    Verdict {
        conditions: vec![
            condition("Ready", severity.is_none()),
            condition("Reconciling", severity.is_some() && !stalled),
            condition("Stalled", stalled),
        ],
        news: find(before, "Ready").is_none_or(|old| old.reason != reason || old.message != message),
        warning: severity >= Some(Severity::Failed),
    }
}

/// Reads the conditions of any object that has a Ready one: ours, Flux's or cert-manager's.
pub fn readiness(address: &Address, object: &DynamicObject) -> Outcome {
    let conditions = Vec::<Condition>::deserialize(&object.data["status"]["conditions"]).unwrap_or_default();
    let current = |kind| {
        find(&conditions, kind)
            .filter(|found| found.observed_generation.is_none_or(|seen| Some(seen) == object.metadata.generation))
    };
    match (current("Ready"), current("Stalled")) {
        (Some(ready), _) if ready.is_true() => Ok(()),
        (_, Some(stalled)) if stalled.is_true() => {
            Err(Halt::stalled("PartStalled", format!("{address} is stalled: {}", stalled.message)))
        }
        (Some(ready), _) if !ready.message.is_empty() => {
            Err(Halt::waiting("NotReady", format!("{address} is not ready: {}", ready.message)))
        }
        _ => Err(Halt::waiting("NotReady", format!("{address} is not ready"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(now: &str) -> Moment<'_> {
        Moment { generation: Some(3), now }
    }

    fn holding(verdict: &Verdict) -> Vec<&str> {
        verdict
            .conditions
            .iter()
            .filter(|condition| condition.status == "True")
            .map(|condition| &*condition.kind)
            .collect()
    }

    #[test]
    fn exactly_one_condition_holds() {
        assert_eq!(holding(&judge(&Ok(()), &[], &at("t"))), ["Ready"]);
        assert_eq!(holding(&judge(&Err(Halt::waiting("W", "w")), &[], &at("t"))), ["Reconciling"]);
        assert_eq!(holding(&judge(&Err(Halt::failed("F", "f")), &[], &at("t"))), ["Reconciling"]);
        assert_eq!(holding(&judge(&Err(Halt::stalled("S", "s")), &[], &at("t"))), ["Stalled"]);
    }

    #[test]
    fn the_same_outcome_later_changes_nothing() {
        let first = judge(&Ok(()), &[], &at("early"));
        let second = judge(&Ok(()), &first.conditions, &at("late"));
        assert_eq!(first.conditions, second.conditions);
        assert_eq!((first.news, second.news), (true, false));
    }

    #[test]
    fn a_message_about_another_object_can_be_traced_to_it() {
        let address = homelab_api::third_party::CLUSTER_ISSUER.cluster_wide("a");
        let mut object = DynamicObject::new("a", &address.kind.resource());
        for halt in [Halt::waiting("W", ""), Halt::waiting("W", "b is not ready"), Halt::stalled("S", "s")] {
            let conditions = judge(&Err(halt), &[], &Moment { generation: None, ..at("t") }).conditions;
            object.data = serde_json::json!({"status": {"conditions": conditions}});
            let message = readiness(&address, &object).unwrap_err().message;
            assert_eq!(homelab_api::status::blamed(&message), Some("ClusterIssuer a"));
        }
    }

    #[test]
    fn failures_back_off_as_far_as_the_resync() {
        let delay = |failures| requeue(Some(Severity::Failed), failures, Duration::from_secs(60)).as_millis();
        assert_eq!([0, 1, 2, 7, u32::MAX].map(delay), [500, 1000, 2000, 60_000, 60_000]);
    }
}
