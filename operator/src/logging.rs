//! Logs, on standard error.

use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

pub fn init(level: tracing::Level) {
    // The libraries print requests, replies and statements, and with them credentials.
    let filter = Targets::new().with_default(LevelFilter::OFF).with_target(env!("CARGO_CRATE_NAME"), level);
    let format = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(format).with(filter).init();
}
