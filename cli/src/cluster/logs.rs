//! What a program wrote to standard error.
//!
//! The driver is told to write its warnings and errors as JSON. That sets them apart from its lines of progress, which
//! the plugin replaces with its own bar.

use serde::Deserialize;

#[derive(Deserialize)]
struct Line {
    level: String,
    message: String,
}

fn logged(stderr: &str) -> impl Iterator<Item = Line> {
    stderr.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// The warnings of a command that succeeded.
pub fn warnings(stderr: &[u8]) -> Vec<String> {
    let stderr = String::from_utf8_lossy(stderr);
    logged(&stderr).filter(|line| matches!(&*line.level, "WARN" | "ERROR")).map(|line| line.message).collect()
}

pub fn has_error(stderr: &[u8]) -> bool {
    logged(&String::from_utf8_lossy(stderr)).any(|line| line.level == "ERROR")
}

/// Why a command failed. Without a logged error, as after a crash or a wrong argument, this is all that it wrote.
pub fn of_failure(stderr: &[u8]) -> String {
    match has_error(stderr) {
        true => warnings(stderr).join("\n"),
        false => String::from_utf8_lossy(stderr).trim().trim_start_matches("error: ").into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_is_left_out_but_never_the_reason_for_a_failure() {
        assert_eq!(warnings(b"exported 1Gi\n{\"level\":\"WARN\",\"message\":\"in use\"}\n"), ["in use"]);
        assert_eq!(of_failure(b"imported 1Gi\n{\"level\":\"ERROR\",\"message\":\"full\"}\n"), "full");
        assert_eq!(of_failure(b"error: unrecognized subcommand\n"), "unrecognized subcommand");
    }
}
