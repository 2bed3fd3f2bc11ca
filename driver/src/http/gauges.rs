//! The gauges of pools and volumes. They are written straight from each reading, so a deleted volume disappears from
//! them at once.

use std::fmt;

use homelab_api::driver::{PoolUsage, VolumeUsage};
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};

/// A gauge's name, its help text, and a function that gives its value if that is known.
type Gauge<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

const OF_POOLS: [Gauge<PoolUsage>; 5] = [
    ("homelab_csi_pool_up", "Whether the pool's disk is there and answers.", |pool| Some(pool.up.into())),
    ("homelab_csi_pool_size_bytes", "The size of the pool's filesystem.", |pool| pool.size),
    ("homelab_csi_pool_available_bytes", "The free space in the pool.", |pool| pool.available),
    ("homelab_csi_trash_bytes", "What deleted volumes take on disk.", |pool| pool.trash_bytes),
    ("homelab_csi_trash_volumes", "Deleted volumes that can be restored.", |pool| pool.trash_volumes),
];

const OF_VOLUMES: [Gauge<VolumeUsage>; 2] = [
    ("homelab_csi_volume_used_bytes", "What the volume takes on disk.", |volume| volume.used),
    ("homelab_csi_volume_capacity_bytes", "The volume's size.", |volume| Some(volume.capacity)),
];

#[derive(Debug)]
pub struct Gauges(pub Vec<PoolUsage>);

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, value) in OF_POOLS {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (pool, value) in self.0.iter().filter_map(|pool| Some((pool, value(pool)?))) {
                gauge.encode_family(&[("pool", &*pool.path.to_string_lossy())])?.encode_gauge(&signed(value))?;
            }
        }
        for (name, help, value) in OF_VOLUMES {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (pool, volume) in self.0.iter().flat_map(|pool| pool.volumes.iter().map(move |volume| (pool, volume))) {
                let Some(value) = value(volume) else { continue };
                let (namespace, name) =
                    volume.claim.as_ref().and_then(|claim| claim.split_once('/')).unwrap_or_default();
                let labels = [
                    ("claim_namespace", namespace),
                    ("claim", name),
                    ("pool", &pool.path.to_string_lossy()),
                    ("path", &volume.path.to_string_lossy()),
                ];
                gauge.encode_family(&labels)?.encode_gauge(&signed(value))?;
            }
        }
        Ok(())
    }
}

/// Caps a value at the largest signed number, because a larger one would fail the whole scrape.
fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
