//! Shows the progress of an export or an import on standard error.

use std::{
    io::{self, IsTerminal, Read, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use crate::model::format_size;

/// Counts the bytes that pass through a stream.
pub struct Progress<S> {
    stream: S,
    verb: &'static str,
    /// An estimate of the bytes that will pass in all.
    total: Option<u64>,
    bytes: Arc<AtomicU64>,
    shown: Instant,
    on_terminal: bool,
}

impl<S> Progress<S> {
    pub fn new(stream: S, verb: &'static str, total: Option<u64>) -> Self {
        Self {
            stream,
            verb,
            total,
            bytes: Arc::default(),
            shown: Instant::now(),
            on_terminal: io::stderr().is_terminal(),
        }
    }

    /// A function that tells how many bytes have passed, while someone else has the stream.
    pub fn counter(&self) -> impl Fn() -> u64 + use<S> {
        let bytes = self.bytes.clone();
        move || bytes.load(Ordering::Relaxed)
    }

    pub fn finish(self) {
        self.show(&format_size(self.bytes.load(Ordering::Relaxed)), true);
    }

    fn count(&mut self, bytes: usize) {
        let bytes = self.bytes.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64;
        // A terminal shows one line that changes, and a log gets a line each time.
        if self.shown.elapsed() >= Duration::from_millis(if self.on_terminal { 250 } else { 5000 }) {
            let total = self.total.filter(|total| *total >= bytes);
            let of = total.map(|total| format!(" of about {}", format_size(total))).unwrap_or_default();
            self.show(&format!("{}{of} so far", format_size(bytes)), false);
            self.shown = Instant::now();
        }
    }

    fn show(&self, amount: &str, last: bool) {
        let start = if self.on_terminal { "\r\x1b[K" } else { "" };
        let end = if self.on_terminal && !last { "" } else { "\n" };
        let _ = write!(io::stderr(), "{start}{} {amount}{end}", self.verb);
    }
}

impl<S: Read> Read for Progress<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|bytes| self.count(*bytes))
    }
}

impl<S: Write> Write for Progress<S> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.stream.write(buffer).inspect(|bytes| self.count(*bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
