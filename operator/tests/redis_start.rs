//! Redis's start script with the real server, on the files that crashes leave.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use tempfile::TempDir;

const SCRIPT: &str = include_str!("../src/kinds/redis_server/start.sh");
const BASE: &str = "appendonlydir/appendonly.aof.1.base.rdb";
const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";

struct Volume(TempDir);

/// It is killed when this is dropped.
#[derive(Debug)]
struct Server(Child, PathBuf);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Server {
    fn ask(&self, command: &str) -> String {
        let output = Command::new("redis-cli").arg("-s").arg(&self.1).args(command.split(' ')).output();
        String::from_utf8(output.expect("this needs redis-cli; run make test").stdout)
            .unwrap()
            .trim()
            .replace('\n', " ")
    }
}

impl Volume {
    /// It has the keys `a` and `b`.
    fn new() -> Self {
        let volume = Self(tempfile::tempdir().unwrap());
        assert_eq!(["set a 1", "set b 2"].map(|command| volume.start("").unwrap().ask(command)), ["OK"; 2]);
        volume
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn edit(&self, file: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut content = fs::read(self.path(file)).unwrap();
        change(&mut content);
        fs::write(self.path(file), content).unwrap();
    }

    /// The server, or else the script's exit code and its last line.
    fn start(&self, discard: &str) -> Result<Server, (i32, String)> {
        let (socket, log) = (self.path(&format!("{}.sock", rand::random::<u32>())), self.path("log"));
        let mut command = Command::new("sh");
        command.args(["-c", SCRIPT, "start", "redis-server", "--port", "0", "--save", "", "--appendonly", "yes"]);
        command.arg("--unixsocket").arg(&socket).current_dir(&self.0);
        command.envs([("TERMINATION_LOG", "/dev/null"), ("ANNOTATE", "annotate"), ("DISCARD", discard)]);
        let process = command.stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let (mut server, began) = (Server(process, socket), Instant::now());
        while server.ask("ping") != "PONG" {
            if let Some(status) = server.0.try_wait().unwrap() {
                let said = fs::read_to_string(log).unwrap();
                return Err((status.code().unwrap(), said.lines().next_back().unwrap_or_default().into()));
            }
            assert!(began.elapsed() < Duration::from_secs(60), "Redis does not answer");
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    fn kept(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("damaged")).unwrap().map(|file| file.unwrap().path()).collect()
    }

    /// Checks that the script refuses until its cure is followed, and returns the keys' values after that.
    fn values_after_the_cure(&self) -> String {
        let (code, refusal) = self.start("").unwrap_err();
        assert_eq!((code, self.start("another").unwrap_err()), (78, (78, refusal.clone())));
        let values = self.start(refusal.split_once("annotate=").unwrap().1).unwrap().ask("mget a b");
        assert_eq!(self.kept().len(), 1);
        values
    }
}

#[test]
fn whole_files_are_left_alone_whatever_they_hold() {
    let volume = Volume::new();
    let server = volume.start("").unwrap();
    let library = "#!lua\tname=lib\nredis.register_function('f',function()return(1)end)";
    let fill = || {
        for command in ["xadd s * k v", "hset h k v", "expire h 9999", "zadd z 1 m", "eval redis.call('incr','n') 0"] {
            assert!(!server.ask(command).contains("ERR"), "{command}");
        }
        assert_eq!(server.ask(&format!("function load replace {library}")), "lib");
    };
    fill();
    server.ask("bgrewriteaof");
    while server.ask("info persistence").contains("aof_rewrite_in_progress:1") {}
    fill();
    drop(server);
    let server = volume.start("").unwrap();
    assert_eq!(["mget a b n", "xlen s", "fcall f 0"].map(|command| server.ask(command)), ["1 2 2", "2", "1"]);
    assert!(!volume.path(BASE).exists() && !volume.path("damaged").exists());
}

#[test]
fn an_unfinished_write_is_cut_off_and_kept() {
    let zeros = "\0".repeat(512);
    let transaction = "*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$1\r\na\r\n";
    for end in
        [&zeros, &format!("*3\r\n$3\r\nSET\r\n$1\r\nb\r\n$9\r\nha{zeros}"), &format!("{transaction}{zeros}"), "*3\r"]
    {
        let volume = Volume::new();
        volume.edit(INCREMENT, |content| content.extend(end.bytes()));
        fs::write(volume.path("temp-rewriteaof-7.aof"), "half").unwrap();
        assert_eq!(volume.start("").unwrap().ask("mget a b"), "1 2", "{end:?}");
        assert_eq!(fs::read_to_string(&volume.kept()[0]).unwrap(), end);
        assert!(!volume.path("temp-rewriteaof-7.aof").exists());
    }
}

#[test]
fn where_no_copy_can_be_made_only_zeros_are_cut() {
    let volume = Volume::new();
    fs::write(volume.path("damaged"), "").unwrap();
    volume.edit(INCREMENT, |content| content.extend([0; 512]));
    assert_eq!(volume.start("").unwrap().ask("mget a b"), "1 2");
    volume.edit(INCREMENT, |content| content.extend(b"*3\r\n$3\0\0\0"));
    assert!(volume.start("").is_err_and(|(code, why)| code == 78 && why.contains("raise persistence.size")));
}

#[test]
fn a_manifest_is_rebuilt_from_the_files() {
    let damages: [fn(&mut Vec<u8>); 4] =
        [Vec::clear, |all| all.fill(0), |all| all.truncate(60), |all| all.extend([0; 9])];
    let volume = Volume::new();
    for damage in damages {
        volume.edit(MANIFEST, damage);
        assert_eq!(volume.start("").unwrap().ask("mget a b"), "1 2");
    }
    fs::remove_file(volume.path(MANIFEST)).unwrap();
    assert_eq!(volume.start("").unwrap().ask("mget a b"), "1 2");

    // As a first start leaves it when it is cut short.
    [MANIFEST, INCREMENT].into_iter().for_each(|file| fs::remove_file(volume.path(file)).unwrap());
    assert_eq!(volume.start("").unwrap().ask("dbsize"), "0");
}

#[test]
fn acknowledged_writes_are_given_up_only_on_the_users_word() {
    let volume = Volume::new();
    volume.edit(INCREMENT, |content| {
        let second_start = content.windows(4).rposition(|bytes| bytes == b"*2\r\n").unwrap();
        content[second_start..][..8].fill(0);
    });
    assert_eq!(volume.values_after_the_cure(), "1");

    let damages: [fn(&Volume); 3] = [
        |volume| volume.edit(BASE, |content| content[20..40].fill(0)),
        |volume| fs::remove_file(volume.path(INCREMENT)).unwrap(),
        |volume| fs::rename(volume.path(MANIFEST), volume.path("appendonlydir/appendonly.aof.2.incr.aof")).unwrap(),
    ];
    for damage in damages {
        let volume = Volume::new();
        damage(&volume);
        assert_eq!(volume.values_after_the_cure(), "");
    }
}

#[test]
fn a_second_server_is_kept_out_while_the_first_runs() {
    let volume = Volume::new();
    let first = volume.start("").unwrap();
    assert!(volume.start("").is_err_and(|(_, why)| why.contains("another Redis server")));
    drop(first);
    assert_eq!(volume.start("").unwrap().ask("mget a b"), "1 2");
}
