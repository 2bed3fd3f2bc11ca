//! How a pass ends.

use homelab_api::{
    Reason,
    cause::{self, Cause},
};

/// The result of a pass or of one of its steps. A pass that ends in `Ok` makes its object Ready.
pub type Outcome<T = ()> = Result<T, Halt>;

/// Why an object is not Ready. The message reaches the status and an Event, so it never holds a credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Halt {
    pub severity: Severity,
    pub reason: Reason,
    pub causes: Vec<Cause>,
}

/// How grave a halt is. When a pass has several, the user hears first of the one that comes last here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The pass waits for an object that it read, so a watch will end the wait.
    Waiting,
    /// The pass waits for something that no watch reports, so it is repeated every few seconds.
    Polling,
    /// The pass failed, and is retried with backoff.
    Failed,
    /// Nothing will change until a person acts.
    Stalled,
    /// Something changed between a read and a write. The pass is repeated and nothing is reported.
    Raced,
}

impl Severity {
    /// Whether only this try failed. Such a halt says nothing about the object itself.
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

    /// This halt as it is for an object that depends on the troubled one. The dependent is never stalled by it, and
    /// only waits.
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

/// The message of an error's innermost source. Transport errors say little more than "client error" before that.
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
