//! Resident memory, as each node's kernel reports it.

use homelab_tests::lab::script;

const PROGRAMS: [&str; 4] = ["homelab-csi", "homelab-operator", "csi-", "snapshot-controller"];

pub struct Process {
    pub node: &'static str,
    pub role: String,
    /// In MiB.
    pub resident: f64,
    /// The part of that which is not a file's pages, and so cannot be dropped or shared.
    pub private: f64,
}

pub fn processes() -> Vec<Process> {
    let list = r#"for p in /proc/[0-9]*; do
        echo "$(awk '/^(VmRSS|RssAnon)/ {printf $2" "}' $p/status)$(tr '\0\n' '  ' <$p/cmdline)"; done 2>/dev/null"#;
    let mut found = Vec::new();
    for node in ["1", "2"] {
        for line in script("cluster", "node", &[node, "sh", "-c", list]).lines() {
            let [resident, private, program, args @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else { continue };
            let role = match args {
                _ if !PROGRAMS.iter().any(|known| program.starts_with(known)) => continue,
                ["keyring", ..] => "keyring",
                _ if args.contains(&"--node-id=none") => "homelab-csi for the resizer",
                _ => program,
            };
            let [resident, private] = [resident, private].map(|kib| kib.parse::<f64>().unwrap() / 1024.0);
            found.push(Process { node, role: role.into(), resident, private });
        }
    }
    found
}

pub fn run() {
    for Process { node, role, resident, private } in processes() {
        println!("node{node}  {role:<30}{resident:>6.1} MiB resident, {private:>5.1} private");
    }
}
