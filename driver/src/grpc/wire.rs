//! Turns the store's values into gRPC messages.

use homelab_api::driver::{
    NODE_ATTRIBUTE, PATH_ATTRIBUTE, SET_ASIDE_ATTRIBUTE, SIZE_ENFORCED_ATTRIBUTE, SIZE_LIMIT_ATTRIBUTE,
};
use homelab_proto::csi::{
    Snapshot, Volume, VolumeCondition, VolumeContentSource, VolumeUsage,
    volume_content_source::{SnapshotSource, Type, VolumeSource},
    volume_usage::Unit,
};

use super::topology;
use crate::{model::Source, pool, store, sys::Space};

pub fn volume(volume: &store::Volume, node_id: &str) -> Volume {
    let context = [
        (PATH_ATTRIBUTE, volume.path.display().to_string()),
        (NODE_ATTRIBUTE, node_id.into()),
        (SIZE_ENFORCED_ATTRIBUTE, volume.limit.is_enforced().to_string()),
        (SIZE_LIMIT_ATTRIBUTE, volume.limit.to_string()),
    ];
    let displaced = volume.displaced.as_ref().map(|path| (SET_ASIDE_ATTRIBUTE, path.display().to_string()));
    let source = volume.source.map(|source| match source {
        Source::Snapshot(id) => Type::Snapshot(SnapshotSource { snapshot_id: id.to_string() }),
        Source::Volume(id) => Type::Volume(VolumeSource { volume_id: id.to_string() }),
    });
    Volume {
        capacity_bytes: signed(volume.capacity),
        volume_id: volume.id.to_string(),
        volume_context: context.into_iter().chain(displaced).map(|(key, value)| (key.into(), value)).collect(),
        content_source: source.map(|source| VolumeContentSource { r#type: Some(source) }),
        accessible_topology: vec![topology::of(node_id)],
    }
}

pub fn snapshot(snapshot: &pool::Snapshot) -> Option<Snapshot> {
    Some(Snapshot {
        size_bytes: signed(snapshot.capacity),
        snapshot_id: snapshot.id().to_string(),
        source_volume_id: snapshot.source.to_string(),
        creation_time: Some(snapshot.created.into()),
        ready_to_use: true,
    })
}

pub fn usage(space: Space, unit: Unit) -> VolumeUsage {
    VolumeUsage {
        available: signed(space.available),
        total: signed(space.total),
        used: signed(space.used),
        unit: unit.into(),
    }
}

pub fn condition(problem: Option<String>) -> Option<VolumeCondition> {
    Some(VolumeCondition { abnormal: problem.is_some(), message: problem.unwrap_or_else(|| "healthy".into()) })
}

pub fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}
