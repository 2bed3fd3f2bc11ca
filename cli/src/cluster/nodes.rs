//! Asking all nodes at once.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Error, Result, bail};
use futures::future::join_all;
use serde::{Serialize, de::DeserializeOwned};

use super::Node;
use crate::terminal;

/// After this long the user is told which node is being waited for.
const SLOW: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Nodes {
    pub up: Vec<Node>,
    pub down: Vec<Absent>,
}

/// A node that gave no answer, or none for one of its pools, so that it is not known what it holds.
#[derive(Clone, Debug, Serialize)]
pub struct Absent {
    pub node: String,
    pub reason: String,
}

/// A row of a node's answer, with the name of that node.
#[derive(Clone, Debug, Serialize)]
pub struct Located<T> {
    pub node: String,
    #[serde(flatten)]
    pub row: T,
}

/// What the nodes said. This is also what `-o json` prints.
#[derive(Debug, Serialize)]
pub struct Answers<T> {
    pub items: Vec<Located<T>>,
    pub unanswered: Vec<Absent>,
}

impl Absent {
    /// Tells the user at once, because the other nodes may take much longer.
    pub(super) fn announce(node: &str, why: &Error) -> Self {
        terminal::warn(format_args!("node {node} did not answer: {why:#}"));
        Self { node: node.into(), reason: format!("{why:#}") }
    }
}

impl Nodes {
    pub fn get(&self, name: &str) -> Result<&Node> {
        self.up.iter().find(|node| node.name == name).with_context(|| format!("node {name} did not answer"))
    }

    /// Puts a question to every node that is up. It fails only if no node answers at all.
    pub async fn ask<T>(&self, question: impl AsyncFn(&Node) -> Result<Vec<T>>) -> Result<Answers<T>> {
        let outcomes = join_all(self.up.iter().map(async |node| {
            let mut answer = pin!(question(node));
            let outcome = match tokio::time::timeout(SLOW, &mut answer).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    terminal::note(format_args!("Still waiting for node {}.", node.name));
                    answer.await
                }
            };
            outcome.map_err(|why| Absent::announce(&node.name, &why))
        }));
        let mut answers = Answers { items: Vec::new(), unanswered: self.down.clone() };
        for (node, outcome) in self.up.iter().zip(outcomes.await) {
            match outcome {
                Ok(rows) => answers.items.extend(rows.into_iter().map(|row| Located { node: node.name.clone(), row })),
                Err(absent) => answers.unanswered.push(absent),
            }
        }
        if answers.unanswered.len() == self.up.len() + self.down.len() {
            bail!("no node answered");
        }
        for node in &self.up {
            answers.unanswered.extend(node.pools_away().map(|reason| Absent { node: node.name.clone(), reason }));
        }
        Ok(answers)
    }

    /// Runs one of the driver's JSON listings on every node.
    pub async fn list<T: DeserializeOwned>(&self, args: &[&str]) -> Result<Answers<T>> {
        self.ask(async |node| node.json(args).await).await
    }
}

impl<T> Answers<T> {
    pub fn is_partial(&self) -> bool {
        !self.unanswered.is_empty()
    }
}
