//! `kubectl homelab doctor`.

use std::process::ExitCode;

use anyhow::Result;
use homelab_api::driver::PoolRow;

use crate::{
    cluster::Node,
    exit,
    session::{OnNode, Session},
    terminal,
};

pub async fn run(session: &Session, only: &OnNode) -> Result<ExitCode> {
    let nodes = session.nodes(only).await?;
    let answers = nodes.ask(async |node| Ok(vec![examine(node).await?])).await?;
    for report in &answers.items {
        terminal::say(&report.node)?;
        report.row.0.lines().try_for_each(|line| terminal::say(format_args!("  {line}")))?;
    }
    Ok(exit::attention_if(answers.is_partial() || answers.items.iter().any(|report| report.row.1)))
}

/// Returns the node's report, and whether that names a fault.
async fn examine(node: &Node) -> Result<(String, bool)> {
    let mut text: String = node.reported_problems().map(|problem| format!("problem       {problem}\n")).collect();
    let is_reported = !text.is_empty();
    for pool in &node.pools {
        text.extend(
            pool.problem.iter().map(|why| format!("{}\n  problem     the pool is away: {why}\n", pool.path.display())),
        );
    }
    if !node.pools.is_empty() && node.pools.iter().all(|pool| pool.problem.is_some()) {
        return Ok((text, true));
    }
    text += &node.text(&["doctor"]).await?;
    // The first release cannot check.
    let checked: Vec<PoolRow> = node.json(&["pools", "--check", "--json"]).await.unwrap_or_default();
    Ok((text, is_reported || checked.iter().any(|pool| !pool.faults.is_empty())))
}
