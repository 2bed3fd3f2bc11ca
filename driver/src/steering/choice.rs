//! Decides from the pools' reports which node a claim belongs on. Nothing here does any I/O.

use std::collections::BTreeSet;

use super::report::{Mark, Report, known_pools};
use crate::{
    model::Claim,
    pool::{PeerRecord, Peers},
    store::LocalData,
};

#[derive(Debug, PartialEq)]
pub enum Choice<'a> {
    Here,
    There(&'a str),
    /// These nodes each have data for it.
    Several(BTreeSet<&'a str>),
    /// This node has data for it, and so had these pools, which have not reported.
    HereAndMaybe(Peers),
    /// The data is in a pool that this node had, and no longer has.
    InMissingPool(&'a Report),
    /// No pool that has reported has data for it. The pools listed here have not reported.
    Nowhere(Peers),
}

pub struct Situation<'a> {
    pub node: &'a str,
    /// The reports, except those of this node's open pools, which it reads directly.
    pub reports: Vec<&'a Report>,
    pub unreported: Peers,
    remembered: &'a PeerRecord,
}

impl<'a> Situation<'a> {
    /// `own` has this node's open pools, and `remembered` what they know of others.
    pub fn new(node: &'a str, reports: &'a [Report], own: &Peers, remembered: &'a PeerRecord) -> Self {
        let mut unreported = known_pools(reports, &remembered.peers);
        unreported.retain(|id, _| !own.contains_key(id) && reports.iter().all(|report| report.id != *id));
        let others = reports.iter().filter(|report| !(report.node == node && own.contains_key(&report.id)));
        Self { node, reports: others.collect(), unreported, remembered }
    }

    pub fn choose(&self, claim: &Claim, local: &LocalData) -> Choice<'a> {
        // Data that was restored or imported for the claim comes before what it had.
        let awaited = self.holders(Mark::waiting_for(claim), local.is_awaited);
        let kept = || local.adopts.then(|| self.holders(Mark::data_at(&local.path), local.has_data))?;
        let mut rivals = self.unreported.clone();
        let shares = |marks: &BTreeSet<u64>| marks.contains(&Mark::data_at(&local.path).0);
        rivals.retain(|id, _| awaited.is_none() && self.remembered.shared.get(id).is_some_and(shares));
        match awaited.or_else(kept) {
            Some(Choice::Here) if !rivals.is_empty() => Choice::HereAndMaybe(rivals),
            Some(choice) => choice,
            None if local.adopts => Choice::Nowhere(self.unreported.clone()),
            None => Choice::Here,
        }
    }

    fn holders(&self, mark: Mark, is_here: bool) -> Option<Choice<'a>> {
        let (missing, elsewhere): (Vec<&Report>, Vec<&Report>) =
            self.reports.iter().filter(|report| report.has(mark)).partition(|report| report.node == self.node);
        let nodes: BTreeSet<_> = elsewhere.iter().map(|it| &*it.node).chain(is_here.then_some(self.node)).collect();
        Some(match nodes.first() {
            None => Choice::InMissingPool(missing.first()?),
            Some(_) if nodes.len() > 1 => Choice::Several(nodes),
            Some(_) if is_here => Choice::Here,
            Some(node) => Choice::There(node),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use uuid::Uuid;

    use super::*;

    const PATH: &str = "/pool/ns/app";
    /// Pools 1 and 2 both had data here.
    const TWICE: &str = "/pool/ns/twice";

    fn claim() -> Claim {
        "ns/app".parse().unwrap()
    }

    fn pools(list: &[(u128, &str)]) -> Peers {
        list.iter().map(|(id, node)| (Uuid::from_u128(*id), (*node).into())).collect()
    }

    /// Builds a report as it comes back from the API server.
    fn report(id: u128, node: &str, marks: &[Mark]) -> Report {
        let report = Report { id: Uuid::from_u128(id), node: node.into(), marks: marks.into(), ..Report::default() };
        Report::decode(&report.encode("driver")).unwrap()
    }

    /// Chooses on node `a`, whose pool 1 remembers pool 2.
    fn choose(reports: &[Report], adjust: impl FnOnce(&mut LocalData)) -> Choice<'_> {
        let mut local = LocalData { path: PATH.into(), adopts: true, has_data: false, is_awaited: false };
        adjust(&mut local);
        static REMEMBERED: LazyLock<PeerRecord> = LazyLock::new(|| {
            let twice = [Mark::data_at(TWICE.as_ref())];
            report(1, "a", &twice).next_peer_record(&[report(2, "b", &twice)], PeerRecord::default())
        });
        Situation::new("a", reports, &pools(&[(1, "a")]), &REMEMBERED).choose(&claim(), &local)
    }

    #[test]
    fn a_claim_goes_to_the_one_pool_with_its_data() {
        let data = [Mark::data_at(PATH.as_ref())];
        let renamed = [report(2, "c", &data)];
        assert_eq!(choose(&renamed, |_| ()), Choice::There("c"));
        assert_eq!(choose(&renamed, |it| it.has_data = true), Choice::Several(["a", "c"].into()));
        assert_eq!(choose(&renamed, |it| it.adopts = false), Choice::Here);
        assert_eq!(choose(&[], |it| it.has_data = true), Choice::Here);
        let outdated = [report(1, "a", &data), report(2, "b", &[])];
        assert_eq!(choose(&outdated, |_| ()), Choice::Nowhere(Peers::new()));
        let replaced = [report(9, "a", &data)];
        assert_eq!(choose(&replaced, |_| ()), Choice::InMissingPool(&replaced[0]));
    }

    #[test]
    fn a_copy_is_not_taken_for_the_only_one_while_the_other_pool_is_late() {
        let twice = |it: &mut LocalData| (it.path, it.has_data) = (TWICE.into(), true);
        assert_eq!(choose(&[], twice), Choice::HereAndMaybe(pools(&[(2, "b")])));
        assert_eq!(choose(&[report(2, "b", &[])], twice), Choice::Here);
        assert_eq!(choose(&[Report { forgotten: true, ..report(2, "b", &[]) }], twice), Choice::Here);
    }

    #[test]
    fn waiting_data_wins_over_kept_data_whatever_the_class() {
        let imported = [report(2, "b", &[Mark::waiting_for(&claim())])];
        assert_eq!(choose(&imported, |it| it.has_data = true), Choice::There("b"));
        assert_eq!(choose(&imported, |it| it.adopts = false), Choice::There("b"));
    }

    #[test]
    fn every_known_pool_is_waited_for_until_it_reports_or_is_forgotten() {
        assert_eq!(choose(&[], |_| ()), Choice::Nowhere(pools(&[(2, "b")])));
        let mut reports = vec![Report { peers: pools(&[(1, "a"), (3, "c")]), ..report(2, "b", &[]) }];
        assert_eq!(choose(&reports, |_| ()), Choice::Nowhere(pools(&[(3, "c")])));
        reports.push(Report { forgotten: true, ..report(3, "c", &[]) });
        assert_eq!(choose(&reports, |_| ()), Choice::Nowhere(Peers::new()));
        assert_eq!(known_pools(&reports, &pools(&[(3, "c")])), pools(&[(1, "a"), (2, "b")]));
    }
}
