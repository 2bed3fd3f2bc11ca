//! What the user sees. Answers go to standard output, and everything else to standard error.

mod consent;
mod table;

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    time::Duration,
};

use anyhow::{Context, Result};
pub use consent::Consent;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
pub use table::Table;

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(cause).context("cannot write to standard output"),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Writes a line to standard output.
pub fn say(line: impl Display) -> Result<()> {
    print(&(printable(&line.to_string()) + "\n"))
}

/// Writes lines to standard error.
pub fn note(text: impl Display) {
    for line in text.to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Spells out control characters. Apps choose the names of their files, and must not steer the terminal with them.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// A size as one word, such as `1.5Gi`, so that it is one column of a table.
pub fn size(bytes: u64) -> String {
    homelab_api::driver::format_size(bytes).replace(" bytes", "")
}

/// A bar that counts bytes on standard error. It draws nothing unless that is a terminal.
pub fn progress(verb: &'static str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {bytes}, {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear)
}

/// A sign of life on standard error for work of unknown length. It draws nothing unless that is a terminal.
pub fn spinner(message: String) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(200));
    spinner
}
