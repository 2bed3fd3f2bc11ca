//! From wire messages to checked values.

use std::path::PathBuf;

use homelab_proto::csi::{
    CreateVolumeRequest, VolumeCapability,
    volume_capability::{AccessType, access_mode::Mode},
};

use crate::{
    error::{Error, Result},
    model::{Access, MountFlags, Parameters, SizeRange, VolumeId, absolute},
    store::NewVolume,
};

const NAME_MAX: usize = 128;

pub fn missing(field: &str) -> Error {
    Error::Invalid(format!("{field} is required"))
}

/// A text that is no id of ours is `NotFound`, like any other volume that does not exist.
pub fn volume_id(text: &str) -> Result<VolumeId> {
    if text.is_empty() {
        return Err(missing("volume_id"));
    }
    text.parse().map_err(|cause| Error::NotFound(format!("volume {text:?} does not exist: {cause}")))
}

pub fn target_path(text: &str) -> Result<PathBuf> {
    if text.is_empty() { Err(missing("target_path")) } else { absolute("target_path", text) }
}

pub fn access(capability: &VolumeCapability) -> Result<Access> {
    let mut flags = match &capability.access_type {
        Some(AccessType::Mount(mount)) => MountFlags::parse(&mount.mount_flags)?,
        Some(AccessType::Block(_)) => return Err(Error::Invalid("a directory volume has no block access".into())),
        None => return Err(missing("a capability's access type")),
    };
    // The modes for many nodes are accepted because topology keeps all of a volume's pods on one.
    let mode = capability.access_mode.map_or(Mode::Unknown, |access| access.mode());
    if mode == Mode::Unknown {
        return Err(missing("a capability's access mode"));
    }
    flags.read_only |= matches!(mode, Mode::SingleNodeReaderOnly | Mode::MultiNodeReaderOnly);
    Ok(Access { flags, exclusive: mode == Mode::SingleNodeSingleWriter })
}

pub fn check_capabilities(capabilities: &[VolumeCapability]) -> Result<()> {
    capabilities.iter().try_for_each(|capability| access(capability).map(drop))
}

pub fn new_volume(request: &CreateVolumeRequest) -> Result<NewVolume> {
    if request.name.is_empty() {
        return Err(missing("name"));
    }
    if request.name.len() > NAME_MAX {
        return Err(Error::Invalid(format!("name is longer than {NAME_MAX} bytes")));
    }
    if request.volume_capabilities.is_empty() {
        return Err(missing("volume_capabilities"));
    }
    check_capabilities(&request.volume_capabilities)?;
    if request.volume_content_source.is_some() {
        return Err(Error::Invalid("volumes cannot be made from a snapshot or a volume in this release".into()));
    }
    if !request.mutable_parameters.is_empty() {
        return Err(Error::Invalid("the driver has no mutable parameters".into()));
    }
    let range = request.capacity_range.unwrap_or_default();
    Ok(NewVolume {
        request: request.name.clone(),
        size: SizeRange::new(range.required_bytes, range.limit_bytes)?,
        parameters: Parameters::parse(&request.parameters)?,
    })
}

/// The id after which a page starts, and the most entries that it may have.
pub fn page(token: &str, max_entries: i32) -> Result<(Option<VolumeId>, usize)> {
    let limit = match usize::try_from(max_entries) {
        Ok(0) => usize::MAX,
        Ok(limit) => limit,
        Err(_) => return Err(Error::Invalid(format!("max_entries cannot be negative: {max_entries}"))),
    };
    let after = (!token.is_empty()).then(|| token.parse()).transpose();
    Ok((after.map_err(|_| Error::Aborted(format!("starting_token {token:?} is not one of this driver's")))?, limit))
}
