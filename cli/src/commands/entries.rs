//! What `trash` and `snapshots` do alike: listing, restoring and removing their entries.

use std::{collections::HashMap, process::ExitCode};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::{
    choice::{self, Entry, Wanted},
    cluster::{Located, Nodes},
    exit,
    names::Name,
    session::{Format, Listing, OnNode, Session},
    terminal::{self, Table},
};

/// An entry that has a row in a table, and a time by which the table is sorted.
pub trait Listed: Entry + Serialize {
    const HEADINGS: &[&str];
    const WIDE_HEADINGS: &[&str];

    fn time(&self) -> Option<&str>;

    fn cells(&self, node: &str) -> Vec<Option<String>>;
}

#[derive(Debug, clap::Args)]
pub struct ListArgs {
    /// List only the entries of this claim
    #[arg(value_name = "CLAIM")]
    of: Option<Name>,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Debug, clap::Args)]
pub struct RestoreArgs {
    /// An id from the list, or a claim, as NAME or NAMESPACE/NAME, whose newest entry is meant
    #[arg(value_name = "ID|CLAIM")]
    what: Name,
    /// The claim that is to get the data, if not the one that had it
    #[arg(long)]
    claim: Option<Name>,
}

pub async fn list<T: Listed>(session: &Session, only: &OnNode, args: &ListArgs) -> Result<ExitCode> {
    let of = args.of.as_ref().map(|name| name.resolve(&session.scope)).transpose()?.map(|claim| claim.to_string());
    let mut answers = session.nodes(only).await?.list::<T>(T::COMMAND).await?;
    let everywhere = answers.items.len();
    answers.items.retain(|it| match &of {
        Some(claim) => it.row.claim() == Some(claim),
        None => session.scope.includes(it.row.claim()),
    });
    // A node's own order holds even where its clock went back, so the times only merge the nodes' lists.
    let mut latest = HashMap::new();
    let mut keyed = Vec::from_iter(answers.items.drain(..).map(|item| {
        let time: &mut Option<String> = latest.entry(item.node.clone()).or_default();
        *time = time.take().max(item.row.time().map(String::from));
        (time.clone(), item)
    }));
    keyed.sort_by(|(one, _), (other, _)| one.cmp(other));
    answers.items.extend(keyed.into_iter().map(|(_, item)| item));
    if args.listing.output == Some(Format::Json) {
        terminal::print_json(&answers)?;
    } else if answers.items.is_empty() {
        let place = of.map_or_else(|| format!("in {}", session.scope), |claim| format!("of {claim}"));
        let hint = if everywhere > 0 { " To see those of all namespaces, use -A." } else { "" };
        terminal::note(format_args!("No {} was found {place}.{hint}", T::NOUN));
    } else {
        let mut table = Table::new(T::HEADINGS, T::WIDE_HEADINGS, args.listing.output == Some(Format::Wide));
        answers.items.iter().for_each(|item| table.row(item.row.cells(&item.node)));
        table.print()?;
    }
    let problems = answers.items.iter().filter_map(|it| Some(format!("node {}: {}", it.node, it.row.problem()?)));
    let problems = problems.inspect(|problem| terminal::warn(problem)).count();
    Ok(exit::attention_if(answers.is_partial() || problems > 0))
}

/// `command` is the driver's, such as `trash restore`. It never overwrites, so nothing is asked.
pub async fn restore<T: Entry>(
    session: &Session,
    only: &OnNode,
    args: &RestoreArgs,
    command: &[&str],
) -> Result<ExitCode> {
    let wanted = Wanted::id_or_claim::<T>(&args.what, &session.scope)?;
    let claim = args.claim.as_ref().map(|name| name.resolve(&session.scope)).transpose()?;
    let nodes = session.nodes(only).await?;
    let Located { node, row } = wanted.newest(nodes.list::<T>(T::COMMAND).await?, only)?;
    let claim = claim.map(|claim| format!("--claim={claim}"));
    let words = [command, claim.as_deref().as_slice(), &["--"], row.id().as_slice()].concat();
    nodes.get(&node)?.run(&words).await?;
    Ok(ExitCode::SUCCESS)
}

/// The entries that a removal means. A claim means several only with `all`.
pub async fn select<T: Entry>(wanted: &Wanted, all: bool, nodes: &Nodes, only: &OnNode) -> Result<Vec<Located<T>>> {
    let answers = nodes.list(T::COMMAND).await?;
    if all { wanted.all(answers, only) } else { Ok(vec![wanted.one(answers, only)?]) }
}

/// Asks, and then removes each entry by its id, so that one which has appeared since the question stays.
pub async fn remove<T: Entry>(
    session: &Session,
    nodes: &Nodes,
    entries: &[Located<T>],
    plan: &str,
    command: &[&str],
) -> Result<()> {
    session.consent.confirm(&format!("{plan}\n{}", choice::list(entries)))?;
    let mut failures = 0;
    for Located { node, row } in entries {
        let outcome = nodes.get(node)?.run(&[command, &["--"], row.id().as_slice()].concat()).await;
        match outcome {
            Err(error) if entries.len() > 1 => {
                terminal::note(format_args!("error: {error:#}"));
                failures += 1;
            }
            outcome => outcome?,
        }
    }
    ensure!(failures == 0, "{failures} of the {} removals failed", entries.len());
    Ok(())
}
