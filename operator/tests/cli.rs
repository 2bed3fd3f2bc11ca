use std::process::{Command, Output};

use serde_json::Value;

/// With no cluster to be found.
fn operator(args: &[&str], log_format: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_homelab-operator"));
    command.args(args).env_clear().env("KUBECONFIG", "/nonexistent").env("HOMELAB_LOG_FORMAT", log_format);
    command.output().unwrap()
}

#[test]
fn servers_log_json_when_asked_and_commands_speak_plainly() {
    let keyring =
        ["keyring", "serve", "--directory=/dev/null/no", "--token-file=/nonexistent", "--address=127.0.0.1:0"];
    for output in [operator(&[], "json"), operator(&["--log-format=json"], "text"), operator(&keyring, "json")] {
        let line: Value = serde_json::from_slice(&output.stderr).unwrap_or_else(|_| panic!("{output:?}"));
        assert!(line["level"] == "ERROR" && line["message"].is_string() && line["timestamp"].is_string(), "{line}");
        assert_eq!(output.status.code(), Some(1));
    }
    for output in [operator(&[], "text"), operator(&["status"], "json")] {
        assert!(output.stderr.starts_with(b"error: cannot find a cluster"), "{output:?}");
        assert_eq!(output.status.code(), Some(1));
    }
    assert_eq!(operator(&[], "xml").status.code(), Some(2));
}

#[test]
fn it_describes_itself() {
    let printed = |args| String::from_utf8(operator(args, "text").stdout).unwrap();
    assert_eq!(printed(&["--version"]), concat!("homelab-operator ", env!("CARGO_PKG_VERSION"), "\n"));
    assert!(printed(&["status", "--help"]).contains("Exit status"));
    for args in [&["completions", "bash"], &["completions", "fish"], &["completions", "zsh"]] {
        assert!(printed(args).contains("driver-namespace"), "{args:?}");
    }
}
