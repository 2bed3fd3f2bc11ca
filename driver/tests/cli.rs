use std::process::Command;

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_homelab-csi"));
    command.args(args);
    command
}

fn output(args: &[&str]) -> String {
    let output = command(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_bad_flag_is_refused_with_its_cause() {
    for (flag, cause) in [
        ("--endpoint=tcp://127.0.0.1:1", "expected unix://"),
        ("--driver-name=a/b", "letters and digits"),
        ("--log-format=xml", "text, json"),
    ] {
        let output = command(&["serve", flag]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(cause), "{message}");
    }
}

#[test]
fn help_explains_every_command_and_flag() {
    fn check(command: &clap::Command) {
        assert!(command.get_about().is_some(), "{}", command.get_name());
        command.get_arguments().for_each(|arg| assert!(arg.get_help().is_some(), "{}", arg.get_id()));
        command.get_subcommands().for_each(check);
    }
    let cli = <homelab_csi::commands::Cli as clap::CommandFactory>::command();
    check(&cli);
    cli.debug_assert();
    assert!(output(&["--help"]).contains("Examples:"));
    assert_eq!(output(&["--version"]), format!("homelab-csi {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn completions_work_in_bash() {
    let ask = "COMP_WORDS=(homelab-csi trash res); COMP_CWORD=2; $(complete -p homelab-csi | grep -o '_homelab[^ ]*') \
               homelab-csi res trash; echo $COMPREPLY";
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, output(&["completions", "bash"]) + ask).unwrap();
    let completed = Command::new("bash").arg(script.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&completed.stdout), "restore\n", "{completed:?}");
    assert!(output(&["completions", "zsh"]).starts_with("#compdef homelab-csi"));
}

#[test]
fn the_last_error_is_json_too() {
    let failed = command(&["volumes", "--pool=/dev/null"]).env("HOMELAB_LOG_FORMAT", "json").output().unwrap();
    let line: serde_json::Value = serde_json::from_slice(&failed.stderr).unwrap();
    assert!(line["level"] == "ERROR" && line["message"].as_str().unwrap().contains("/dev/null"), "{line}");
}
