//! Logs, on standard error.

use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::args::LogFormat;

pub fn init(level: tracing::Level, format: LogFormat) {
    // Only our own crates may log, because the libraries print requests, replies and statements that hold credentials.
    let filter = Targets::new()
        .with_default(LevelFilter::OFF)
        .with_targets([("homelab_operator", level), ("homelab_cli", level)]);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}
