//! `homelab-csi forget`: a node or a pool is gone for good. No data is touched.

use anyhow::{Result, ensure};

use super::{args::ForgetArgs, in_cluster, output::print};
use crate::{
    pool::Peers,
    steering::{Report, known_pools},
};

pub fn run(args: &ForgetArgs) -> Result<()> {
    let what = &*args.what;
    in_cluster(&args.driver_name, async |cluster| {
        let pool = what.parse::<uuid::Uuid>().ok();
        ensure!(
            pool.is_some() || cluster.node(what).await? != Some(true),
            "node {what} is Ready. To forget a pool that it no longer has, give that pool's id"
        );
        let reports = cluster.reports().await?;
        let mut pools: Vec<_> = reports.iter().filter(|it| !it.forgotten).map(|it| (it.id, it.node.clone())).collect();
        pools.extend(known_pools(&reports, &Peers::new()));
        pools.retain(|(id, node)| pool == Some(*id) || node == what);
        pools.sort();
        pools.dedup();
        let volumes = cluster.volumes(|volume| volume.node.as_deref() == Some(what)).await?;
        ensure!(!pools.is_empty() || !volumes.is_empty(), "no pool and no volume is known of {what}");
        for (id, node) in pools {
            print(&format!("Forgot pool {id} of node {node}.\n"))?;
            cluster.publish(&Report { id, node, forgotten: true, ..Report::default() }).await?;
        }
        for volume in volumes {
            cluster.drop_volume(&volume.name).await?;
            let lost = volume.claim.map(|claim| format!(" Claim {claim} is Lost; delete it and its pods to go on."));
            print(&format!("Removed PersistentVolume {}.{}\n", volume.name, lost.unwrap_or_default()))?;
        }
        Ok(())
    })
}
