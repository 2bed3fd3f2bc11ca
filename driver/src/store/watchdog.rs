//! Tells whether a pool's filesystem still answers.
//!
//! A system call on a hung filesystem cannot be cancelled. The watchdog therefore makes its calls on threads of their
//! own, and the pool counts as hung for as long as one of them is overdue.

use std::{
    path::{Path, PathBuf},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    error::{Error, Result},
    model::RESERVED,
    sys::Dir,
};

/// How often a caller that waits for a pool has it probed.
pub const TICK: Duration = Duration::from_millis(250);
/// How long [`Watchdog::ask`] waits.
const BRIEF: Duration = Duration::from_secs(1);
/// A name that nothing has. Removing it writes nothing, and yet waits on a frozen filesystem as any write would.
const ABSENT: &str = ".homelab-probe";

pub struct Watchdog {
    path: PathBuf,
    tasks: Mutex<Vec<Task>>,
    was_hung: AtomicBool,
}

struct Task {
    kind: Kind,
    started: Instant,
    thread: JoinHandle<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Question,
    Probe,
    Flush,
}

impl Kind {
    /// How long such a task may run before the pool counts as hung. A flush waits behind all the writes of a busy disk.
    fn limit(self) -> Duration {
        Duration::from_secs(if self == Self::Flush { 30 } else { 3 })
    }

    /// The least time from the start of one such task to the start of the next.
    fn interval(self) -> Duration {
        match self {
            Self::Question => Duration::ZERO,
            Self::Probe => TICK,
            Self::Flush => Duration::from_secs(10),
        }
    }
}

impl Watchdog {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), tasks: Mutex::default(), was_hung: AtomicBool::new(false) }
    }

    /// Fails if the pool is hung. This never waits.
    pub fn check(&self) -> Result<()> {
        let overdue = self.longest(|task| task.started.elapsed() > task.kind.limit());
        match (self.was_hung.swap(overdue.is_some(), Ordering::Relaxed), overdue) {
            (false, Some(age)) => tracing::error!("{}", self.silence(age)),
            (true, None) => tracing::info!(pool = %self.path.display(), "answers again"),
            _ => {}
        }
        overdue.map_or(Ok(()), |age| Err(self.silence(age)))
    }

    /// Starts a probe, unless one is running. It finds a server that is silent and a filesystem that is frozen, and it
    /// wakes no disk.
    pub fn probe(&self) {
        self.start_one(Kind::Probe, |dir| dir.space().and_then(|_| dir.remove_if_empty(ABSENT)).map(drop));
    }

    /// Starts a flush, unless one is running. It finds a silent device below a filesystem that still answers from its
    /// caches. It does reach the disk, and so is only for when a call is slow.
    pub fn flush(&self) {
        self.start_one(Kind::Flush, Dir::sync);
    }

    /// Runs a few system calls on this pool for a caller that has other work, and so waits only briefly. While an
    /// earlier one is late, this fails at once.
    pub fn ask<T: Send + 'static>(&self, question: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        if let Some(age) = self.longest(|task| task.kind != Kind::Flush && task.started.elapsed() >= BRIEF) {
            return Err(self.silence(age));
        }
        let (reply, answer) = mpsc::sync_channel(1);
        let task = Task::start(Kind::Question, move || drop(reply.send(question())))?;
        self.tasks.lock().push(task);
        answer.recv_timeout(BRIEF).map_err(|_| self.silence(BRIEF))?
    }

    /// Runs `work` on a thread of its own, and waits for it for as long as the pool answers.
    pub fn wait_for<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let ((reply, answer), started) = (mpsc::sync_channel(1), Instant::now());
        spawn("pool", move || drop(reply.send(work())))?;
        loop {
            match answer.recv_timeout(TICK) {
                Err(mpsc::RecvTimeoutError::Timeout) => self.check_on_behalf_of(started)?,
                ended => return ended.map_err(|_| Error::Unavailable("the call did not finish".into()))?,
            }
        }
    }

    /// Probes the pool for a call that has been running since `started`, and fails if the pool is hung.
    pub fn check_on_behalf_of(&self, started: Instant) -> Result<()> {
        self.probe();
        if started.elapsed() > Kind::Probe.limit() {
            self.flush();
        }
        self.check()
    }

    /// The age of the oldest task that is still running and `is_late`.
    fn longest(&self, is_late: impl Fn(&Task) -> bool) -> Option<Duration> {
        let mut tasks = self.tasks.lock();
        tasks.retain(Task::counts);
        tasks.iter().filter(|task| !task.thread.is_finished() && is_late(task)).map(|task| task.started.elapsed()).max()
    }

    fn start_one(&self, kind: Kind, touch: fn(&Dir) -> Result<()>) {
        let mut tasks = self.tasks.lock();
        tasks.retain(Task::counts);
        if tasks.iter().all(|task| task.kind != kind) {
            let path = self.path.clone();
            // An error is an answer too. The calls that meet it report it.
            let work = move || {
                if let Ok(Some(root)) = Dir::open(&path) {
                    let _ = touch(&root.child(RESERVED).ok().flatten().unwrap_or(root));
                }
            };
            tasks.extend(Task::start(kind, work).ok());
        }
    }

    fn silence(&self, age: Duration) -> Error {
        Error::Unavailable(format!(
            "pool {} does not answer, and has not for {} s. Check its disk or its server, and that it is not frozen; \
             it is served again as soon as it answers",
            self.path.display(),
            age.as_secs()
        ))
    }
}

impl Task {
    fn start(kind: Kind, work: impl FnOnce() + Send + 'static) -> Result<Self> {
        Ok(Self { kind, started: Instant::now(), thread: spawn("watchdog", work)? })
    }

    /// Whether the task is running, or is so recent that no other of its kind may start.
    fn counts(&self) -> bool {
        !self.thread.is_finished() || self.started.elapsed() < self.kind.interval()
    }
}

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|cause| Error::Unavailable(format!("cannot start a thread: {cause}")))
}
