//! Resident memory, as each node's kernel reports it.

use homelab_tests::lab::script;

use crate::report;

const PROGRAMS: [&str; 4] = ["homelab-csi", "homelab-operator", "csi-", "snapshot-controller"];

pub struct Process {
    pub node: &'static str,
    pub role: String,
    /// In MiB.
    pub resident: f64,
    /// The part of that which is not a file's pages, and so cannot be dropped or shared.
    pub private: f64,
}

/// The processes of the chart.
pub fn processes() -> Vec<Process> {
    processes_of(&PROGRAMS)
}

/// The processes whose program's name starts with one of these.
pub fn processes_of(programs: &[&str]) -> Vec<Process> {
    let list = r#"for p in /proc/[0-9]*; do
        echo "$(awk '/^(VmRSS|RssAnon)/ {printf $2" "}' $p/status)$(tr '\0\n' '  ' <$p/cmdline)"; done 2>/dev/null"#;
    let mut found = Vec::new();
    for node in ["1", "2"] {
        for line in script("cluster", "node", &[node, "sh", "-c", list]).lines() {
            let [resident, private, program, args @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else { continue };
            let program = program.trim_start_matches("/usr/local/bin/");
            let role = match args {
                _ if !programs.iter().any(|known| program.starts_with(known)) => continue,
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
    // Until the driver has made its first reports.
    std::thread::sleep(std::time::Duration::from_secs(20));
    let all = processes();
    for on_node in all.chunk_by(|one, other| one.node == other.node) {
        let line = |role: &str, resident: f64, private: f64| {
            println!("node{}  {role:<30}{resident:>6.1} MiB resident, {private:>5.1} private", on_node[0].node);
        };
        on_node.iter().for_each(|it| line(&it.role, it.resident, it.private));
        line("in all", on_node.iter().map(|it| it.resident).sum(), on_node.iter().map(|it| it.private).sum());
    }
    let drivers = all.iter().filter(|it| it.role == "homelab-csi").map(|it| it.resident);
    report("The driver's memory, idle in a cluster", drivers.fold(0.0, f64::max), "MiB", 10.0);
}
