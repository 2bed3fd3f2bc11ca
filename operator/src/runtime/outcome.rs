//! How a pass ends.

use homelab_api::{
    Reason,
    cause::{self, Cause},
};

/// `Ok` is Ready.
pub type Outcome<T = ()> = Result<T, Halt>;

/// Why an object is not Ready. The message reaches the status and an Event, so it never holds a credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Halt {
    pub severity: Severity,
    pub reason: Reason,
    pub causes: Vec<Cause>,
}

/// In rising order of what a user needs to hear first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// For something that the pass read, so a watch will end the wait.
    Waiting,
    /// For something that no watch reports, so the pass is repeated every few seconds.
    Polling,
    /// Retried with backoff.
    Failed,
    /// Needs a person.
    Stalled,
    /// Something changed between a read and a write. The pass is repeated and nothing is reported.
    Raced,
}

impl Severity {
    /// Whether it says nothing about the object, only that this try did not get through.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Failed | Self::Raced)
    }
}

impl Halt {
    pub fn new(severity: Severity, reason: Reason, cause: impl Into<Cause>) -> Self {
        Self { severity, reason, causes: vec![cause.into()] }
    }

    pub fn waiting(reason: Reason, cause: impl Into<Cause>) -> Self {
        Self::new(Severity::Waiting, reason, cause)
    }

    pub fn polling(reason: Reason, cause: impl Into<Cause>) -> Self {
        Self::new(Severity::Polling, reason, cause)
    }

    pub fn failed(reason: Reason, cause: impl Into<Cause>) -> Self {
        Self::new(Severity::Failed, reason, cause)
    }

    pub fn stalled(reason: Reason, cause: impl Into<Cause>) -> Self {
        Self::new(Severity::Stalled, reason, cause)
    }

    pub fn message(&self) -> String {
        cause::message(&self.causes)
    }

    pub fn is_stalled(&self) -> bool {
        self.severity == Severity::Stalled
    }

    pub fn is_transient(&self) -> bool {
        self.severity.is_transient()
    }

    /// Another object's trouble is only a wait for those that depend on it.
    pub fn for_dependent(self) -> Self {
        if self.is_stalled() { Self { severity: Severity::Waiting, ..self } } else { self }
    }

    pub fn from_api(subject: impl std::fmt::Display, error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            return Self::failed(Reason::ApiError, format!("{subject}: {}", root_cause(&error)));
        };
        let message = format!("{subject}: {}", status.message);
        match status.code {
            409 => Self::new(Severity::Raced, Reason::Raced, message),
            422 => Self::stalled(Reason::Rejected, message),
            _ => Self::failed(Reason::ApiError, message),
        }
    }
}

/// Transport errors say little more than "client error" until their last source.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Gathers the outcomes of parts that do not wait for each other.
#[derive(Default)]
pub struct Progress(Vec<Halt>);

impl Progress {
    pub fn note<T>(&mut self, outcome: Outcome<T>) -> Option<T> {
        outcome.map_err(|halt| self.0.push(halt)).ok()
    }

    pub fn join(outcomes: impl IntoIterator<Item = Outcome>) -> Outcome {
        Self(outcomes.into_iter().filter_map(Result::err).collect()).finish()
    }

    /// Ends as the gravest halt does, with the causes of all. A halt that only repeats an earlier one is left out.
    pub fn finish(mut self) -> Outcome {
        self.0.sort_by_key(|halt| std::cmp::Reverse(halt.severity));
        let mut told: Vec<&[Cause]> = Vec::new();
        for halt in &self.0 {
            if !told.iter().any(|earlier| cause::repeats(&halt.causes, earlier)) {
                told.push(&halt.causes);
            }
        }
        let causes = told.concat();
        self.0.into_iter().next().map_or(Ok(()), |gravest| Err(Halt { causes, ..gravest }))
    }
}
