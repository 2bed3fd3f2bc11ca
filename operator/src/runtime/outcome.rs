//! How a pass ends.

/// `Ok` is Ready.
pub type Outcome<T = ()> = Result<T, Halt>;

/// Why an object is not Ready. The message reaches the status and an Event, so it never holds a credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Halt {
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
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
    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Waiting, reason, message: message.into() }
    }

    pub fn polling(reason: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Polling, reason, message: message.into() }
    }

    pub fn failed(reason: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Failed, reason, message: message.into() }
    }

    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Stalled, reason, message: message.into() }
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
            return Self::failed("ApiError", format!("{subject}: {}", root_cause(&error)));
        };
        let message = format!("{subject}: {}", status.message);
        match status.code {
            409 => Self { severity: Severity::Raced, reason: "Raced", message },
            422 => Self::stalled("Rejected", message),
            _ => Self::failed("ApiError", message),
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

    /// The gravest halt, with the messages of all. A message that only passes an earlier one on is left out.
    pub fn finish(mut self) -> Outcome {
        self.0.sort_by_key(|halt| std::cmp::Reverse(halt.severity));
        let mut messages: Vec<&str> = Vec::new();
        for halt in &self.0 {
            if !messages.iter().any(|earlier| halt.message.ends_with(earlier)) {
                messages.push(&halt.message);
            }
        }
        let message = messages.join("; ");
        self.0.into_iter().next().map_or(Ok(()), |gravest| Err(Halt { message, ..gravest }))
    }
}
