//! Who read what, so that a change wakes exactly the objects that it can affect.

use std::collections::{HashMap, HashSet};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use parking_lot::Mutex;

use super::api::{Address, ApiKind};
use crate::types::ObjectName;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Object(Address),
    /// Any spec of one of our kinds.
    Specs(ApiKind),
}

#[derive(Default)]
pub struct Wakers(Mutex<State>);

#[derive(Default)]
struct State {
    queues: HashMap<ApiKind, UnboundedSender<ObjectName>>,
    readers: HashMap<Topic, HashSet<Address>>,
    topics: HashMap<Address, HashSet<Topic>>,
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

    /// Called as a pass starts, since it reads afresh all that still matters, and when its object is gone.
    pub fn forget(&self, reader: &Address) {
        let mut state = self.0.lock();
        for topic in state.topics.remove(reader).unwrap_or_default() {
            if state.readers.get_mut(&topic).is_some_and(|readers| readers.remove(reader) && readers.is_empty()) {
                state.readers.remove(&topic);
            }
        }
    }

    pub fn changed(&self, address: Address) {
        let state = self.0.lock();
        state.wake_readers(&Topic::Object(address));
    }

    pub fn spec_changed(&self, kind: ApiKind) {
        self.0.lock().wake_readers(&Topic::Specs(kind));
    }

    /// After a watch starts over, any object of its kind may have changed unseen.
    pub fn all_changed(&self, kind: &ApiKind) {
        let state = self.0.lock();
        let affected = state.readers.keys().filter(|topic| match topic {
            Topic::Object(address) => address.kind == *kind,
            Topic::Specs(of) => of == kind,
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
