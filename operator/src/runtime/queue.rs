//! Decides which object of one kind gets the next pass. Namespaces take turns, and none gets all the passes that run at
//! once, so one with many objects or a silent server delays only itself.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::{Duration, Instant},
};

use homelab_api::ObjectName;

/// How many passes run at once, as long as they are quick.
const USUAL: usize = 8;
/// How many of them may be for one namespace.
const SHARE: usize = 6;
/// A pass that takes this long waits for something. It then makes room for a namespace that has no pass running.
const SLOW: Duration = Duration::from_secs(1);
/// How many passes run at once, whatever they wait for.
const MOST: usize = 16;

#[derive(Default)]
pub struct Queue {
    /// When each object that has a pass coming is due.
    due: HashMap<ObjectName, Instant>,
    /// The same objects by namespace, the earliest first. The namespace whose turn is next is in front.
    turns: VecDeque<(String, BTreeSet<(Instant, ObjectName)>)>,
    /// The objects whose passes run, and when each began.
    running: Vec<(ObjectName, Instant)>,
}

impl Queue {
    /// Asks for a pass at this time, unless an earlier one is coming.
    pub fn schedule(&mut self, object: ObjectName, time: Instant) {
        if self.due.get(&object).is_some_and(|due| *due <= time) {
            return;
        }
        let former = self.due.insert(object.clone(), time);
        match self.turns.iter_mut().find(|(namespace, _)| *namespace == object.namespace) {
            Some((_, waiting)) => {
                if let Some(former) = former {
                    waiting.remove(&(former, object.clone()));
                }
                waiting.insert((time, object));
            }
            None => self.turns.push_back((object.namespace.clone(), [(time, object)].into())),
        }
    }

    /// Returns an object whose pass may start now. It counts as running until [`Queue::finish`].
    pub fn start(&mut self, now: Instant) -> Option<ObjectName> {
        let (turn, next) = self.turns.iter().enumerate().find_map(|(turn, (namespace, waiting))| {
            let mut due = waiting.iter().take_while(|(time, _)| *time <= now);
            let next = due.find(|(_, object)| self.running.iter().all(|(running, _)| running != object))?;
            self.has_room_for(namespace, now).then(|| (turn, next.clone()))
        })?;
        let (namespace, mut waiting) = self.turns.remove(turn)?;
        waiting.remove(&next);
        if !waiting.is_empty() {
            self.turns.push_back((namespace, waiting));
        }
        self.due.remove(&next.1);
        self.running.push((next.1.clone(), now));
        Some(next.1)
    }

    pub fn finish(&mut self, object: &ObjectName) {
        self.running.retain(|(running, _)| running != object);
    }

    /// When time alone may next let a pass start.
    pub fn next_look(&self, now: Instant) -> Option<Instant> {
        let later = (now, ObjectName::new("", ""))..;
        let due = self
            .turns
            .iter()
            .filter_map(|(_, waiting)| waiting.range(later.clone()).map(|(time, _)| *time).find(|time| *time > now));
        due.chain(self.running.iter().map(|(_, began)| *began + SLOW).filter(|time| *time > now)).min()
    }

    fn has_room_for(&self, namespace: &str, now: Instant) -> bool {
        let slow = self.running.iter().filter(|(_, began)| *began + SLOW <= now).count();
        match self.running.iter().filter(|(object, _)| object.namespace == namespace).count() {
            0 => self.running.len() < MOST.min(USUAL + slow),
            own => own < SHARE && self.running.len() < USUAL,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(queue: &mut Queue, namespace: &str, objects: usize, time: Instant) {
        (0..objects).for_each(|number| queue.schedule(ObjectName::new(namespace, &number.to_string()), time));
    }

    /// The namespaces of all the passes that can start.
    fn started(queue: &mut Queue, now: Instant) -> String {
        std::iter::from_fn(|| queue.start(now)).map(|object| object.namespace).collect()
    }

    #[test]
    fn namespaces_whose_passes_hang_leave_room_for_others() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        fill(&mut queue, "a", 500, now);
        assert_eq!(started(&mut queue, now), "aaaaaa");
        fill(&mut queue, "b", 500, now);
        assert_eq!(started(&mut queue, now), "bb");
        fill(&mut queue, "c", 500, now);
        assert_eq!((started(&mut queue, now), queue.next_look(now)), (String::new(), Some(now + SLOW)));
        assert_eq!(started(&mut queue, now + SLOW), "c");
        (0..100).for_each(|number| fill(&mut queue, &format!("n{number}"), 1, now));
        (1..10).for_each(|round| drop(started(&mut queue, now + SLOW * round)));
        assert_eq!(queue.running.len(), MOST);
    }

    #[test]
    fn a_backlog_in_one_namespace_does_not_come_before_the_others() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        fill(&mut queue, "a", 500, now);
        fill(&mut queue, "b", 2, now + SLOW);
        assert_eq!(started(&mut queue, now + SLOW), "ababaaaa");
    }

    #[test]
    fn an_object_has_one_pass_at_a_time_and_the_earliest_that_was_asked_for() {
        let (mut queue, now, object) = (Queue::default(), Instant::now(), ObjectName::new("a", "0"));
        let [soon, late] = [now + SLOW * 5, now + SLOW * 60];
        [late, soon, late].into_iter().for_each(|time| queue.schedule(object.clone(), time));
        assert_eq!((queue.start(now), queue.next_look(now)), (None, Some(soon)));
        assert_eq!(started(&mut queue, soon), "a");
        queue.schedule(object.clone(), soon);
        assert_eq!(started(&mut queue, soon), "");
        queue.finish(&object);
        queue.schedule(object.clone(), late);
        assert_eq!(started(&mut queue, soon), "a");
        queue.finish(&object);
        assert_eq!((queue.start(late), queue.next_look(soon)), (None, None));
    }
}
