use std::process::Command;

#[test]
fn a_bad_flag_is_refused_with_its_cause() {
    for (flag, cause) in
        [("--endpoint=tcp://127.0.0.1:1", "expected unix://"), ("--driver-name=a/b", "letters and digits")]
    {
        let output = Command::new(env!("CARGO_BIN_EXE_homelab-csi")).args(["serve", flag]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(cause), "{message}");
    }
}
