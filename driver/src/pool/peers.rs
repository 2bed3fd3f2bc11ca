//! What a pool remembers of itself and of the other pools. This outlives both the cluster and the other pools' disks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Edition, Pool, Report, format};
use crate::{
    error::Result,
    model::{CopyId, Mark},
};

const PEERS: &str = "peers.json";

/// The node that each other pool was last on, by pool id.
pub type Peers = BTreeMap<Uuid, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PeerRecord {
    pub peers: Peers,
    /// For each other pool, the paths at which both it and this pool have data. Only the first release wrote this.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub shared: BTreeMap<Uuid, BTreeSet<Mark>>,
    /// What this pool last reported as, and a hash of the volumes that it had then.
    #[serde(default)]
    pub own: Option<(Edition, Uuid)>,
    #[serde(default)]
    pub formerly: Vec<Edition>,
    #[serde(default)]
    pub superseded: BTreeSet<CopyId>,
    /// The last report of each other pool.
    #[serde(default)]
    pub reports: Vec<Report>,
}

impl Pool {
    pub fn peer_record(&self) -> Result<PeerRecord> {
        Ok(format::load(&self.reserved, PEERS)?.unwrap_or_default())
    }

    /// Replaces the record. It needs no lock, because only one task of the driver calls it.
    pub fn save_peer_record(&self, record: &PeerRecord) -> Result<()> {
        format::save(&self.reserved, PEERS, record)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::pool::{CopyKind, DataCopy};

    #[test]
    fn the_peers_of_format_1_are_read() {
        let pool = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/driver/format-1-trash");
        let id = "5b0c1f0e-6a53-4a0d-9a57-0f1d3c2b4a69".parse().unwrap();
        let expected = PeerRecord {
            peers: [(id, "node2".into())].into(),
            shared: [(id, [Mark(u64::MAX)].into())].into(),
            ..PeerRecord::default()
        };
        assert_eq!(Pool::open(pool.as_ref()).unwrap().peer_record().unwrap(), expected);
    }

    #[test]
    fn the_lineages_of_format_1_are_read() {
        let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/driver/format-1-lineage"));
        let pool = Pool::open(path).unwrap();
        let (memory, record) = (pool.peer_record().unwrap(), pool.records().unwrap().remove(0).unwrap());
        let vanished =
            DataCopy { mark: Mark(565458260424873241), id: CopyId(0x33d2f99038d10a6d), kind: CopyKind::Missing };
        assert_eq!((memory.own.unwrap().0.serial, memory.reports[0].serial), (21, 23));
        assert!(memory.reports[0].copies[1] == vanished && memory.superseded.contains(&vanished.id));
        assert!(Pool::had_id(path, memory.formerly[0].id).unwrap());

        assert!(
            record.was_filled_from("e722f66fa86b5496bde81d5c005990b6-0000000000000000".to_owned().try_into().unwrap())
        );
        assert_eq!(pool.sought_at(&record), path.join("other/files"));
        let older: Vec<_> = record.lineage.unwrap().older().collect();
        assert_eq!(older, [CopyId(0x2d24b5b55aa4d27e), CopyId(0xbfbb7ee67bbf9e7a)]);
    }
}
