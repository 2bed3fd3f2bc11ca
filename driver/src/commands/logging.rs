//! Sets up the log, which goes to standard error.

use super::args::LogFormat;

pub fn init(level: tracing::Level, format: LogFormat) {
    let logs = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
