//! The other pools that a pool has known. After a rebuild, this tells the driver which nodes to wait for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Pool, format};
use crate::error::Result;

const PEERS: &str = "peers.json";

/// The node that each other pool was last on, by pool id.
pub type Peers = BTreeMap<Uuid, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PeerRecord {
    pub peers: Peers,
    /// For each other pool, the hashes of the paths at which both it and this pool have data.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub shared: BTreeMap<Uuid, BTreeSet<u64>>,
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
    use super::*;

    #[test]
    fn the_peers_of_format_1_are_read() {
        let pool = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/driver/format-1-trash");
        let id = "5b0c1f0e-6a53-4a0d-9a57-0f1d3c2b4a69".parse().unwrap();
        let expected = PeerRecord { peers: [(id, "node2".into())].into(), shared: [(id, [u64::MAX].into())].into() };
        assert_eq!(Pool::open(pool.as_ref()).unwrap().peer_record().unwrap(), expected);
    }
}
