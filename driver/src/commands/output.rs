//! Prints listings, as a table or as JSON.

use std::{
    io::{ErrorKind, Write},
    time::SystemTime,
};

use anyhow::Result;
use serde::Serialize;

use crate::model::format_size;

pub trait Row: Serialize {
    const HEADINGS: &[&str];

    fn cells(&self) -> Vec<Option<String>>;

    /// What is wrong with this row, if anything. It is printed below the table, because it is too long for a cell.
    fn problem(&self) -> Option<&str>;
}

pub fn list<R: Row>(rows: &[R], json: bool) -> Result<()> {
    if json {
        return print(&(serde_json::to_string_pretty(rows)? + "\n"));
    }
    let mut lines = vec![R::HEADINGS.iter().map(|&heading| heading.to_owned()).collect::<Vec<_>>()];
    lines.extend(rows.iter().map(|row| row.cells().into_iter().map(|cell| cell.unwrap_or("-".into())).collect()));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0) + 2;
    let (widths, mut text): (Vec<_>, _) = ((0..R::HEADINGS.len()).map(width).collect(), String::new());
    for line in &lines {
        let padded: String = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$}")).collect();
        text.extend([padded.trim_end(), "\n"]);
    }
    text.extend(rows.iter().filter_map(R::problem).flat_map(|problem| ["problem: ", problem, "\n"]));
    print(&text)
}

/// Prints to standard output. It is no failure if the reader, such as `head`, stops early.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(cause.into()),
        _ => Ok(()),
    }
}

pub fn size(bytes: Option<u64>) -> Option<String> {
    bytes.map(|bytes| format_size(bytes).replace(" bytes", ""))
}

/// Formats a time as RFC 3339, or returns `None` if it is outside the years 1970 to 9999.
pub fn time(time: SystemTime) -> Option<String> {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
    (seconds < 253_402_300_800).then(|| humantime::format_rfc3339_seconds(time).to_string())
}
