//! A pool's report as a ConfigMap, which stays in the cluster while the pool's node is down.

use std::collections::BTreeMap;

use homelab_api::driver::POOL_REPORT_LABEL;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::api::ObjectMeta;
use uuid::Uuid;

use crate::{
    model::{CopyId, Mark},
    pool::{CopyKind, DataCopy, Peers, Report},
};

const HEAD: &str = "pool.json";
/// The mark of each copy that is there, in 8 bytes. A driver of the first release reads only these.
const MARKS: &str = "marks";
/// The mark, id and kind of each copy that has a lineage, in 17 bytes. With both lists, 40,000 fit in a ConfigMap.
const COPIES: &str = "copies";

/// The ConfigMap's name. It includes the node, because a copy of a pool has the same id.
pub fn name(report: &Report) -> String {
    let node = Uuid::new_v5(&Uuid::NAMESPACE_DNS, report.node.as_bytes()).as_fields().0;
    format!("homelab-pool-{}-{node:08x}", report.id.simple())
}

pub fn encode(report: &Report, driver_name: &str) -> ConfigMap {
    let labels = BTreeMap::from([(POOL_REPORT_LABEL.into(), driver_name.into())]);
    let (mut marks, mut copies) = (Vec::new(), Vec::new());
    for copy in &report.copies {
        if copy.kind != CopyKind::Missing {
            marks.extend(copy.mark.0.to_be_bytes());
        }
        if *copy != DataCopy::unknown(report.id, copy.mark) {
            copies.extend([&copy.mark.0.to_be_bytes()[..], &copy.id.0.to_be_bytes(), &[copy.kind as u8]].concat());
        }
    }
    let head = serde_json::json!(Report { copies: Vec::new(), ..report.clone() });
    ConfigMap {
        metadata: ObjectMeta { name: Some(name(report)), labels: Some(labels), ..ObjectMeta::default() },
        data: Some([(HEAD.into(), head.to_string())].into()),
        binary_data: Some([(MARKS.into(), ByteString(marks)), (COPIES.into(), ByteString(copies))].into()),
        immutable: None,
    }
}

/// Reads a report from its ConfigMap. A pool whose report cannot be read counts as not having reported, and so is
/// waited for.
pub fn decode(map: &ConfigMap) -> Option<Report> {
    use CopyKind::*;
    let mut report: Report = serde_json::from_str(map.data.as_ref()?.get(HEAD)?).ok()?;
    let list = |key| map.binary_data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |bytes| &bytes.0);
    let mut marks = BTreeMap::<Mark, usize>::new();
    list(MARKS).as_chunks().0.iter().for_each(|bytes| *marks.entry(Mark(u64::from_be_bytes(*bytes))).or_default() += 1);
    for bytes in list(COPIES).as_chunks::<17>().0 {
        let ([mark, id], [kind]) = bytes.as_chunks() else { return None };
        let kind = [Unknown, Kept, Scratch, Rebound, Waiting, Missing].into_iter().find(|it| *it as u8 == *kind)?;
        let copy = DataCopy { mark: Mark(u64::from_be_bytes(*mark)), id: CopyId(u64::from_be_bytes(*id)), kind };
        marks.entry(copy.mark).and_modify(|count| *count = count.saturating_sub(usize::from(kind != Missing)));
        report.copies.push(copy);
    }
    let unknown = marks.into_iter().filter(|(_, count)| *count > 0);
    report.copies.extend(unknown.map(|(mark, _)| DataCopy::unknown(report.id, mark)));
    report.copies.sort_unstable();
    (map.metadata.name == Some(name(&report))).then_some(report)
}

/// Completes a list of reports, and leaves out those that a newer one replaces. A pool that is only named in another's
/// report, as a driver of the first release does it, gets a remembered report of its own.
pub fn known_reports(mut reports: Vec<Report>) -> Vec<Report> {
    let named: Peers = reports.iter().filter(|it| !it.forgotten).flat_map(|it| it.peers.clone()).collect();
    for (id, node) in named {
        if reports.iter().all(|report| report.id != id) {
            reports.push(Report { id, node, remembered: true, ..Report::default() });
        }
    }
    let is_replaced: Vec<_> = reports.iter().map(|old| reports.iter().any(|new| new.replaces(old))).collect();
    reports.into_iter().zip(is_replaced).filter_map(|(report, is_replaced)| (!is_replaced).then_some(report)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_copy_survives_the_config_map() {
        use CopyKind::*;
        let id = Uuid::from_u128(1);
        let kinds = [Unknown, Kept, Scratch, Rebound, Waiting, Missing].into_iter().zip(1..);
        let mut copies: Vec<_> = kinds.map(|(kind, n)| DataCopy { mark: Mark(n), id: CopyId(n), kind }).collect();
        copies.extend([4, 6, 7].map(|mark| DataCopy::unknown(id, Mark(mark))));
        copies.sort();
        let report = Report { id, node: "a".into(), copies, superseded: [CopyId(9)].into(), ..Report::default() };
        assert_eq!(decode(&encode(&report, "driver")), Some(report));
    }

    #[test]
    fn a_report_of_the_first_release_is_read() {
        let (one, two) = (Uuid::from_u128(1), Uuid::from_u128(2));
        let head = json!({"id": one, "node": "a", "path": "/p", "peers": {two.to_string(): "b"}, "forgotten": false});
        let name = name(&Report { id: one, node: "a".into(), ..Report::default() });
        let map = json!({"metadata": {"name": name}, "data": {HEAD: head.to_string()}, "binaryData": {MARKS: "AAAAAAAAAAc="}});
        let known = known_reports(vec![decode(&serde_json::from_value(map).unwrap()).unwrap()]);
        assert_eq!(known[0].copies, [DataCopy::unknown(one, Mark(7))]);
        assert_eq!((known[0].is_live(), known[1].id, known[1].remembered), (true, two, true));
    }
}
