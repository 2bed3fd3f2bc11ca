//! Decides what `forget` gives up. Nothing here does any I/O.
//!
//! Of a node that is down or gone, it gives up everything. Of a node that runs, it gives up only what that node's own
//! disks show to be lost.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use homelab_api::driver::{FaultKind, Loss, PoolHealth, SnapshotContent, Verdict};
use uuid::Uuid;

use crate::{pool::Report, steering::known_reports};

pub struct Request<'a> {
    /// A node's name or a pool's id.
    pub what: &'a str,
    /// Narrows it to the node's pool at this path.
    pub pool: Option<&'a Path>,
    /// Narrows it to this claim's volume.
    pub claim: Option<&'a str>,
}

#[derive(Default)]
pub struct Facts {
    /// The node that the command runs on.
    pub own_node: Option<String>,
    /// What is at each pool's path on that node.
    pub disks: Vec<Disk>,
    /// Whether the request names a node that is Ready.
    pub is_ready: bool,
    pub reports: Vec<Report>,
    pub volumes: Vec<Volume>,
    /// The named node's claims that are Lost already, each with the name of its former volume.
    pub lost_claims: Vec<(String, String)>,
    pub snapshots: Vec<SnapshotContent>,
}

pub struct Disk {
    /// The pool that the node's note names.
    pub expected: Option<Uuid>,
    pub found: Option<Uuid>,
    pub health: PoolHealth,
    pub snapshots: HashSet<String>,
}

impl Disk {
    fn is_hung(&self) -> bool {
        self.health.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Hung)
    }

    fn may_have_snapshot(&self, handle: &str) -> bool {
        self.is_hung() || self.snapshots.contains(handle)
    }
}

/// One of the driver's PersistentVolumes.
pub struct Volume {
    pub name: String,
    pub handle: String,
    pub node: String,
    pub path: PathBuf,
    pub claim: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LostPool {
    id: Uuid,
    node: String,
    path: Option<PathBuf>,
    replaced: bool,
}

pub fn losses(request: &Request, facts: &Facts) -> Result<Vec<Loss>> {
    let what = request.what;
    let mut losses = match what.parse::<Uuid>() {
        Ok(id) => {
            ensure!(request.pool.is_none() && request.claim.is_none(), "a pool or a claim goes with a node's name");
            facts.of_pool(id, request)?
        }
        Err(_) if facts.own_node.as_deref() == Some(what) => {
            let losses = facts.of_node(what, None, request);
            if let Some(disk) = facts.disks.iter().find(|disk| losses.is_empty() && disk.is_hung()) {
                bail!("pool {} does not answer. If its disk is dead, unmount it first", disk.health.path.display());
            }
            match (losses.is_empty(), request.claim, request.pool) {
                (true, Some(claim), _) => bail!("claim {claim} has lost no data on node {what}"),
                (true, _, Some(pool)) => bail!("node {what} is Ready, and has lost nothing at {}", pool.display()),
                (true, ..) => bail!("node {what} is Ready, and has lost no pool and no claim's data"),
                _ => losses,
            }
        }
        Err(_) if facts.is_ready => {
            let ids: Vec<_> =
                facts.known().into_iter().filter(|it| it.node == what).map(|it| it.id.to_string()).collect();
            bail!(
                "node {what} is Ready, so only its own driver can tell what it has lost. If that does not run, give \
                 the id of a pool instead. The node's pools are: {}",
                ids.join(", ")
            );
        }
        Err(_) => facts.of_node(what, None, request),
    };
    ensure!(!losses.is_empty(), "no pool and no volume is known of {what}");
    losses.sort();
    Ok(losses)
}

impl Facts {
    /// The pools that the cluster knows of and has not forgotten.
    fn known(&self) -> BTreeSet<LostPool> {
        let describe = |Report { id, node, path, .. }| LostPool {
            id,
            node,
            path: (!path.is_empty()).then(|| path.into()),
            replaced: false,
        };
        known_reports(self.reports.clone()).into_iter().filter(|it| !it.forgotten).map(describe).collect()
    }

    /// The pools that a node had and does not have.
    fn lost_on(&self, node: &str) -> Vec<LostPool> {
        let disks = self.disks_of(node);
        let away = disks.iter().filter(|disk| disk.expected != disk.found).filter_map(|disk| {
            Some(LostPool {
                id: disk.expected?,
                node: node.into(),
                path: Some(disk.health.path.clone()),
                replaced: true,
            })
        });
        let is_unseen = |id| disks.iter().all(|disk| disk.expected != Some(id) && disk.found != Some(id));
        away.chain(self.known().into_iter().filter(|it| it.node == node && is_unseen(it.id))).collect()
    }

    fn disks_of(&self, node: &str) -> &[Disk] {
        if self.own_node.as_deref() == Some(node) { &self.disks } else { &[] }
    }

    fn of_pool(&self, id: Uuid, request: &Request) -> Result<Vec<Loss>> {
        let own = self.own_node.as_deref().unwrap_or_default();
        if self.lost_on(own).iter().any(|pool| pool.id == id) {
            return Ok(self.of_node(own, Some(id), request));
        }
        if let Some(disk) = self.disks.iter().find(|disk| disk.found == Some(id)) {
            bail!("pool {id} is not lost: node {own} has it at {}", disk.health.path.display());
        }
        Ok(self.known().into_iter().filter(|pool| pool.id == id).map(Loss::from).collect())
    }

    fn of_node(&self, node: &str, id: Option<Uuid>, request: &Request) -> Vec<Loss> {
        let (disks, all) = (self.disks_of(node), self.lost_on(node));
        let count = all.len();
        let is_chosen = |pool: &LostPool| {
            request.claim.is_none()
                && id.is_none_or(|id| pool.id == id)
                && request.pool.is_none_or(|path| pool.path.as_deref() == Some(path))
        };
        let pools: Vec<_> = all.into_iter().filter(is_chosen).collect();
        let health: Vec<_> = disks.iter().map(|disk| disk.health.clone()).collect();
        let is_lost = |volume: &&Volume| {
            let in_lost_pool = pools.iter().filter_map(|it| it.path.as_ref()).any(|path| volume.path.starts_with(path));
            let is_asked_for = volume.node == node
                && (id.is_none() || in_lost_pool)
                && request.pool.is_none_or(|path| volume.path.starts_with(path))
                && request.claim.is_none_or(|claim| volume.claim.as_deref() == Some(claim));
            is_asked_for
                && match Verdict::of(&health, &volume.handle, &volume.path) {
                    Verdict::Seen | Verdict::Unchecked => false,
                    // A Released volume whose data a newer claim has adopted is no loss.
                    Verdict::NotHeld => volume.claim.is_some() || in_lost_pool || disks.is_empty(),
                    Verdict::Pool(_, fault) | Verdict::Volume(fault) => match fault.kind {
                        FaultKind::Away => true,
                        FaultKind::Missing => volume.claim.is_some(),
                        FaultKind::Replaced => request.claim.is_some(),
                        _ => false,
                    },
                }
        };
        let volumes: Vec<_> = self.volumes.iter().filter(is_lost).collect();

        // A content does not say which pool its snapshot was in, so they go only together with every lost pool.
        let is_narrowed = id.is_some() || request.pool.is_some();
        let takes_snapshots = request.claim.is_none() && pools.len() == count && !(is_narrowed && count == 0);
        let snapshots = self.snapshots.iter().filter(|content| {
            let is_here = content.node.as_deref() == Some(node);
            let of_lost_volume = volumes.iter().any(|volume| Some(&volume.handle) == content.volume.as_ref());
            match &content.handle {
                Some(handle) => is_here && takes_snapshots && disks.iter().all(|it| !it.may_have_snapshot(handle)),
                None => of_lost_volume || (is_here && takes_snapshots && disks.is_empty()),
            }
        });
        let snapshots =
            snapshots.map(|it| Loss::Snapshot { content: it.name.clone(), snapshot: it.snapshot.to_string() });

        let lost_claims = self.lost_claims.iter().filter(|(claim, name)| {
            !is_narrowed
                && request.claim.is_none_or(|wanted| wanted == claim)
                && self.volumes.iter().all(|volume| volume.name != *name)
        });
        let named = volumes.iter().map(|it| (it.claim.clone(), it.name.clone()));
        let named = named.chain(lost_claims.map(|(claim, name)| (Some(claim.clone()), name.clone())));
        let named = named.map(|(claim, name)| Loss::Volume { name, node: node.into(), claim });
        let mut losses: Vec<_> = named.chain(snapshots).collect();
        losses.extend(pools.into_iter().map(Loss::from));
        losses
    }
}

impl From<LostPool> for Loss {
    fn from(LostPool { id, node, path, replaced }: LostPool) -> Self {
        Self::Pool { id: id.to_string(), node, path, replaced }
    }
}

#[cfg(test)]
mod tests {
    use homelab_api::ObjectName;
    use serde_json::{from_value, json};

    use super::*;

    fn id(number: u128) -> Uuid {
        Uuid::from_u128(number)
    }

    /// As node `a` sees it. Its pool 1 at `/one` is away, and its pool 2 at `/two` is well. Node `b` has pool 3.
    fn facts() -> Facts {
        let report = |number, node: &str, path: &str| Report {
            id: id(number),
            node: node.into(),
            path: path.into(),
            ..Report::default()
        };
        let volume = |name: &str, node: &str, pool: &str, is_bound: bool| Volume {
            name: name.into(),
            handle: format!("{name}-1"),
            node: node.into(),
            path: Path::new(pool).join(name),
            claim: is_bound.then(|| format!("n/{name}")),
        };
        let snapshot = |name: &str, node: &str| SnapshotContent {
            name: name.into(),
            node: Some(node.into()),
            handle: Some(name.into()),
            is_confirmed: true,
            volume: None,
            snapshot: ObjectName::new("n", name),
            snapshot_uid: None,
            is_deleted: false,
            error: None,
        };
        let away = from_value(json!({"path": "/one", "fault": {"kind": "away"}})).unwrap();
        let well = from_value(
            json!({"path": "/two", "complete": true, "damaged": {"damaged": {"kind": "damaged"}}, "volumes": {
                "well-1": {}, "adopted-2": {}, "missing-1": {"fault": {"kind": "missing"}}, "replaced-1": {"fault": {"kind": "replaced"}},
            }}),
        );
        let mut volumes = vec![
            volume("lost", "a", "/one", true),
            volume("released", "a", "/one", false),
            volume("adopted", "a", "/two", false),
            volume("far", "b", "/one", true),
        ];
        volumes.extend(["well", "missing", "replaced", "damaged"].map(|name| volume(name, "a", "/two", true)));
        Facts {
            own_node: Some("a".into()),
            disks: vec![
                Disk { expected: Some(id(1)), found: None, health: away, snapshots: HashSet::new() },
                Disk {
                    expected: Some(id(2)),
                    found: Some(id(2)),
                    health: well.unwrap(),
                    snapshots: ["s-kept".into()].into(),
                },
            ],
            reports: vec![report(1, "a", "/one"), report(2, "a", "/two"), report(3, "b", "/one")],
            volumes,
            snapshots: vec![snapshot("s-lost", "a"), snapshot("s-kept", "a"), snapshot("s-far", "b")],
            ..Facts::default()
        }
    }

    /// The losses as words, with `!` after a pool whose note goes, or else the refusal.
    fn plan(facts: &Facts, what: &str, pool: Option<&str>, claim: Option<&str>) -> String {
        let word = |loss: Loss| match loss {
            Loss::Pool { id, replaced, .. } => format!("pool{}{}", &id[35..], if replaced { "!" } else { "" }),
            Loss::Volume { name, .. } | Loss::Snapshot { content: name, .. } => name,
            Loss::Other => unreachable!(),
        };
        match losses(&Request { what, pool: pool.map(Path::new), claim }, facts) {
            Ok(losses) => losses.into_iter().map(word).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_running_node_gives_up_only_what_its_disks_lack() {
        let facts = facts();
        assert_eq!(plan(&facts, "a", None, None), "pool1! lost missing released s-lost");
        assert_eq!(plan(&facts, "a", Some("/one"), None), "pool1! lost released s-lost");
        assert_eq!(plan(&facts, &id(1).to_string(), None, None), "pool1! lost released s-lost");
        assert_eq!(plan(&facts, "a", Some("/two"), None), "missing");
        assert_eq!(plan(&facts, "a", None, Some("n/replaced")), "replaced");
        for claim in ["n/well", "n/damaged", "n/far"] {
            assert_eq!(plan(&facts, "a", None, Some(claim)), format!("claim {claim} has lost no data on node a"));
        }
        assert!(plan(&facts, &id(2).to_string(), None, None).ends_with("is not lost: node a has it at /two"));
    }

    #[test]
    fn a_hung_pool_loses_nothing_and_may_have_any_snapshot() {
        let mut facts = facts();
        facts.disks[1].health = from_value(json!({"path": "/two", "fault": {"kind": "hung"}})).unwrap();
        assert_eq!(plan(&facts, "a", None, None), "pool1! lost released");
        assert!(plan(&facts, "a", Some("/two"), None).starts_with("pool /two does not answer"));
    }

    #[test]
    fn a_pool_is_found_lost_by_its_report_when_its_note_is_gone() {
        let mut facts = facts();
        let health = from_value(json!({"path": "/one", "complete": true, "volumes": {"fresh-1": {}}})).unwrap();
        facts.disks[0] = Disk { expected: Some(id(4)), found: Some(id(4)), health, snapshots: HashSet::new() };
        let (name, claim) = ("fresh".to_owned(), Some("n/fresh".into()));
        facts.volumes.push(Volume {
            name,
            handle: "fresh-1".into(),
            node: "a".into(),
            path: "/one/fresh".into(),
            claim,
        });
        assert_eq!(plan(&facts, "a", Some("/one"), None), "pool1 lost released s-lost");
    }

    #[test]
    fn another_node_is_given_up_whole_unless_it_is_ready() {
        let mut facts = facts();
        facts.lost_claims = vec![("n/earlier".into(), "earlier".into()), ("n/forged".into(), "well".into())];
        assert_eq!(plan(&facts, "b", None, None), "pool3 earlier far s-far");
        assert_eq!(plan(&facts, &id(3).to_string(), None, None), "pool3");
        facts.lost_claims.clear();
        assert_eq!(plan(&facts, "c", None, None), "no pool and no volume is known of c");
        facts.is_ready = true;
        let refusal = plan(&facts, "b", None, None);
        assert!(refusal.starts_with("node b is Ready") && refusal.ends_with(&id(3).to_string()), "{refusal}");
    }
}
