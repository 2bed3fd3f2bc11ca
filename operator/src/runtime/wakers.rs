//! Records which pass read which object, so that a change wakes exactly the objects that it can affect.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use homelab_api::{Address, ApiKind, ObjectName};
use parking_lot::Mutex;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Object(Address),
    /// The spec of any object of one of our kinds.
    Specs(ApiKind),
    /// Any object of a kind that this label selector matches.
    Selection(ApiKind, String),
}

#[derive(Default)]
pub struct Wakers(Mutex<State>);

#[derive(Default)]
struct State {
    queues: HashMap<ApiKind, UnboundedSender<ObjectName>>,
    readers: HashMap<Topic, HashSet<Address>>,
    topics: HashMap<Address, HashSet<Topic>>,
    /// For each child, our write that the watch has yet to report.
    echoes: HashMap<Address, Echo>,
    /// How many changes the watches of each kind have reported.
    changes: HashMap<ApiKind, u64>,
}

/// A write of our own, which must not wake the pass that made it. The watch can report the write before the API
/// server's reply comes, or after.
struct Echo {
    writer: Address,
    /// The version that the write produced. It is `None` until the reply has come.
    version: Option<String>,
    /// The versions that the watch has reported until then.
    early: Vec<Option<String>>,
}

impl Wakers {
    /// The names of the objects of one kind that need a pass.
    pub fn queue(&self, kind: ApiKind) -> UnboundedReceiver<ObjectName> {
        let (sender, receiver) = unbounded();
        self.0.lock().queues.insert(kind, sender);
        receiver
    }

    pub fn subscribe(&self, reader: &Address, topic: Topic) {
        let mut state = self.0.lock();
        state.readers.entry(topic.clone()).or_default().insert(reader.clone());
        state.topics.entry(reader.clone()).or_default().insert(topic);
    }

    /// Drops an object's subscriptions. This happens when the object is gone, and when a pass starts, because that pass
    /// reads again all that still matters.
    pub fn forget(&self, reader: &Address) {
        let mut state = self.0.lock();
        for topic in state.topics.remove(reader).unwrap_or_default() {
            if let Topic::Object(child) = &topic
                && state.echoes.get(child).is_some_and(|echo| echo.writer == *reader)
            {
                state.echoes.remove(child);
            }
            if state.readers.get_mut(&topic).is_some_and(|readers| readers.remove(reader) && readers.is_empty()) {
                state.readers.remove(&topic);
            }
        }
    }

    pub fn writing(&self, writer: &Address, child: &Address) {
        let (mut state, echo) = (self.0.lock(), Echo { writer: writer.clone(), version: None, early: Vec::new() });
        if let Some(displaced) = state.echoes.insert(child.clone(), echo).filter(|it| !it.early.is_empty()) {
            state.wake(&displaced.writer);
        }
    }

    /// Records the reply to a write. `version` is `None` if the write failed.
    pub fn wrote(&self, writer: &Address, child: &Address, version: Option<String>) {
        let mut state = self.0.lock();
        let Entry::Occupied(mut echo) = state.echoes.entry(child.clone()) else { return };
        if echo.get().writer != *writer {
            return;
        }
        if version.is_some() && echo.get().early.is_empty() {
            echo.get_mut().version = version;
        } else if echo.remove().early.iter().any(|heard| heard.is_none() || *heard != version) {
            state.wake(writer);
        }
    }

    /// Wakes the readers of an object that changed. `version` is `None` if the object is gone.
    pub fn changed(&self, address: Address, version: Option<String>) {
        let mut state = self.0.lock();
        let spared = match state.echoes.entry(address.clone()) {
            Entry::Occupied(mut echo) if echo.get().version.is_none() => {
                echo.get_mut().early.push(version);
                Some(echo.get().writer.clone())
            }
            Entry::Occupied(echo) => Some(echo.remove()).filter(|it| it.version == version).map(|it| it.writer),
            Entry::Vacant(_) => None,
        };
        let readers = state.readers.get(&Topic::Object(address)).into_iter().flatten();
        readers.filter(|reader| Some(*reader) != spared.as_ref()).for_each(|reader| state.wake(reader));
    }

    pub fn spec_changed(&self, kind: ApiKind) {
        self.0.lock().wake_readers(&Topic::Specs(kind));
    }

    pub fn selection_changed(&self, kind: ApiKind, labels: String) {
        let mut state = self.0.lock();
        *state.changes.entry(kind.clone()).or_default() += 1;
        state.wake_readers(&Topic::Selection(kind, labels));
    }

    /// A number that stays the same only while no watched object of this kind changes.
    pub fn changes(&self, kind: &ApiKind) -> u64 {
        self.0.lock().changes.get(kind).copied().unwrap_or_default()
    }

    /// Wakes every reader of a kind. After its watch has started over, any of its objects may have changed unseen.
    pub fn all_changed(&self, kind: &ApiKind) {
        let mut state = self.0.lock();
        *state.changes.entry(kind.clone()).or_default() += 1;
        let affected = state.readers.keys().filter(|topic| match topic {
            Topic::Object(address) => address.kind == *kind,
            Topic::Specs(of) | Topic::Selection(of, _) => of == kind,
        });
        affected.for_each(|topic| state.wake_readers(topic));
    }

    pub fn wake(&self, object: &Address) {
        self.0.lock().wake(object);
    }
}

impl State {
    fn wake_readers(&self, topic: &Topic) {
        self.readers.get(topic).into_iter().flatten().for_each(|reader| self.wake(reader));
    }

    fn wake(&self, object: &Address) {
        if let Some(queue) = self.queues.get(&object.kind) {
            // The receiver goes only at shutdown.
            let _ = queue.unbounded_send(object.object.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Who is woken, if `writer` writes version 2 of a child that `other` reads too.
    fn woken(before_reply: &[Option<&str>], after_reply: &[Option<&str>]) -> Vec<String> {
        let (wakers, kind) = (Wakers::default(), ApiKind::new("", "v1", "Kind", "kinds"));
        let [writer, other, child] = ["writer", "other", "child"].map(|name| kind.clone().at("a", name));
        let mut queue = wakers.queue(kind);
        [&writer, &other].into_iter().for_each(|reader| wakers.subscribe(reader, Topic::Object(child.clone())));
        let report = |versions: &[Option<&str>]| {
            versions.iter().for_each(|version| wakers.changed(child.clone(), version.map(Into::into)));
        };
        wakers.writing(&writer, &child);
        report(before_reply);
        wakers.wrote(&writer, &child, Some("2".into()));
        report(after_reply);
        let mut names: Vec<_> = std::iter::from_fn(|| queue.try_recv().ok()).map(|object| object.name).collect();
        names.sort();
        names.dedup();
        names
    }

    #[test]
    fn a_writer_hears_of_every_change_but_its_own() {
        let own = Some("2");
        assert_eq!([woken(&[own], &[]), woken(&[], &[own])], [["other"]; 2]);
        for next in [Some("3"), None] {
            let orders =
                [woken(&[own, next], &[]), woken(&[own], &[next]), woken(&[], &[own, next]), woken(&[], &[next])];
            assert_eq!(orders, [["other", "writer"]; 4]);
        }
    }
}
