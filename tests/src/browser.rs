//! Headless Chromium, driven through chromedriver's WebDriver protocol.

use std::{
    io::{BufRead, BufReader, ErrorKind},
    process::{Child, Command, Stdio},
};

use nix::{sys::signal::Signal, unistd::geteuid};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{attempt, stop};

/// A program that listens on a port of its own choice, until this is dropped.
pub struct Listener {
    process: Child,
    pub port: u16,
}

impl Listener {
    /// Takes the port from the digits that follow `announcement` in the program's output.
    pub fn start(command: &mut Command, announcement: &str) -> std::io::Result<Self> {
        let mut listener = Self { process: command.stdout(Stdio::piped()).spawn()?, port: 0 };
        let mut lines = BufReader::new(listener.process.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = |line: String| line.split_once(announcement)?.1.split([' ', '.']).next()?.parse().ok();
        listener.port = lines.find_map(port).unwrap_or_else(|| panic!("{command:?} never said {announcement:?}"));
        std::thread::spawn(move || lines.count());
        Ok(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        stop(&mut self.process, Signal::SIGTERM);
    }
}

pub struct Browser {
    session: String,
    _driver: Listener,
    _home: TempDir,
}

fn call(method: &str, url: &str, body: Value) -> Result<Value, String> {
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "--max-time", "120", "--data-binary", "@-", "-X", method]);
    let reply = attempt(curl.args(["-H", "Content-Type: application/json", url]), &body.to_string())?;
    Ok(serde_json::from_str::<Value>(&reply).unwrap()["value"].take())
}

impl Browser {
    /// `None`, and says so, if there is no chromedriver. With `CI` set that fails.
    pub fn start() -> Option<Self> {
        let home = TempDir::new().unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("HOME", home.path()).env("TMPDIR", home.path());
        let driver = match Listener::start(&mut command, "successfully on port ") {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                crate::skip("the page in a browser, since chromedriver is not on PATH");
                return None;
            }
            started => started.expect("cannot run chromedriver"),
        };
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server";
        // Chromium's sandbox refuses root.
        let flags: Vec<_> = flags.split(' ').chain(geteuid().is_root().then_some("--no-sandbox")).collect();
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let url = format!("http://127.0.0.1:{}/session", driver.port);
        let session = call("POST", &url, json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        Some(Self {
            session: format!("{url}/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
            _home: home,
        })
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        call("POST", &format!("{}/{path}", self.session), body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({"url": url}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.post("goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": params}));
    }

    /// What has reached the console since the last call: errors, and violations of the page's policy.
    pub fn console(&self) -> Value {
        self.post("se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Ending only chromedriver would leave the browser running.
        let _ = call("DELETE", &self.session, json!({}));
    }
}
