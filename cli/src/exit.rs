//! The plugin's exit statuses: 0 if all is well, 1 after an error, 2 for a wrong command line, and 3 if something
//! needs attention or the answer is partial.

use std::process::ExitCode;

/// A wrong command line that the parser could not have noticed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

pub fn attention_if(needed: bool) -> ExitCode {
    if needed { ExitCode::from(3) } else { ExitCode::SUCCESS }
}

pub fn of_error(error: &anyhow::Error) -> ExitCode {
    if error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}
