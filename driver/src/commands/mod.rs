//! The commands that look into pools and bring data back. Each works through a [`Visitor`], and so the same with a
//! driver running as without one.

pub mod completions;
pub mod doctor;
pub mod forget;
mod progress;
mod report;
pub mod snapshots;
pub mod take_in;
pub mod transfer;
pub mod trash;
pub mod volumes;

use std::{env, fmt::Display, str::FromStr, time::Duration};

use anyhow::{Context, Result, bail};

use crate::{
    cli::Pools,
    model::Claim,
    steering::{Cluster, Report},
    store::Visitor,
    sys,
};

/// One thing by its id, or those of a claim.
#[derive(Clone, Debug)]
pub enum Selector<Id> {
    Id(Id),
    Claim(Claim),
}

impl<Id: FromStr> FromStr for Selector<Id> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('/') {
            return text.parse().map(Self::Claim).map_err(|error| error.to_string());
        }
        text.parse().map(Self::Id).map_err(|_| "expected NAMESPACE/NAME, or an id as it is listed".into())
    }
}

impl<Id: Display> Display for Selector<Id> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Id(id) => write!(f, "with the id {id}"),
            Self::Claim(claim) => write!(f, "of {claim}"),
        }
    }
}

impl<Id: PartialEq> Selector<Id> {
    fn matches(&self, id: Id, claim: Option<&Claim>) -> bool {
        match self {
            Self::Id(wanted) => *wanted == id,
            Self::Claim(wanted) => Some(wanted) == claim,
        }
    }
}

impl Pools {
    fn open(&self) -> Result<Vec<Visitor>> {
        sys::raise_descriptor_limit();
        let mut visitors: Vec<Visitor> = Vec::new();
        for path in &self.pools {
            let visitor = Visitor::open(&std::path::absolute(path)?)?;
            if !visitors.iter().any(|other| matches!(other.root.is(&visitor.root), Ok(true))) {
                visitors.push(visitor);
            }
        }
        Ok(visitors)
    }
}

/// The claim that restored data is for, once it is known that data can be left for it.
fn recipient(pools: &[Visitor], chosen: Option<&Claim>, own: Option<&Claim>) -> Result<Claim> {
    let Some(claim) = chosen.or(own) else { bail!("it was made without a claim; name one with --claim") };
    pools.iter().try_for_each(|pool| pool.check_can_receive(claim))?;
    Ok(claim.clone())
}

/// For a command that runs in one of the driver's pods.
fn in_cluster<T>(driver_name: &str, work: impl AsyncFnOnce(&Cluster) -> Result<T>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let cluster = Cluster::of_this_pod(driver_name)?;
        let answer = tokio::time::timeout(Duration::from_secs(60), work(&cluster)).await;
        answer.ok().context("the API server did not answer")?
    })
}

/// The driver would tell the other nodes too, but maybe only after the claim has started empty on one of them.
fn tell_cluster(pool: &Visitor) -> Result<()> {
    let (Ok(node), Ok(driver_name)) = (env::var("HOMELAB_NODE"), env::var("HOMELAB_DRIVER_NAME")) else {
        return Ok(());
    };
    let report = Report::of(pool, &node)?;
    in_cluster(&driver_name, async |cluster| Ok(cluster.publish(&report).await?))
}

/// Says what happens next, and above all what has not happened yet.
fn announce(pool: &Visitor, claim: &Claim) -> Result<()> {
    if let Err(error) = tell_cluster(pool) {
        tracing::warn!("other nodes do not know of this yet: {error:#}");
    }
    let mut text = format!("The data waits in pool {} for the next claim {claim}.\n", pool.root.path().display());
    for (record, data) in pool.data_of(claim)? {
        let path = data.path().display();
        text += &format!("{path} is untouched, and will be set aside if it is in that claim's way.\n");
        if record.holder.is_some() {
            text += &format!("If {claim} exists now, it keeps using {path}: delete the claim and make it again.\n");
        }
    }
    report::print(&text)
}
