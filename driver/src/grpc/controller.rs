//! The Controller service.

use homelab_proto::csi::{
    controller_server::Controller,
    controller_service_capability::{Rpc, Type, rpc},
    *,
};
use tonic::{Request, Response};

use super::{Driver, Reply, parse, topology};
use crate::{
    error::{Error, Result},
    model::Parameters,
    steering::{NODE_ATTRIBUTE, PATH_ATTRIBUTE},
    store::{self, NewVolume},
};

#[tonic::async_trait]
impl Controller for Driver {
    async fn create_volume(&self, request: Request<CreateVolumeRequest>) -> Reply<CreateVolumeResponse> {
        let request = request.into_inner();
        let new = parse::new_volume(&request)?;
        let requisite = request.accessibility_requirements.unwrap_or_default().requisite;
        if !requisite.is_empty() && !requisite.iter().any(|place| topology::includes(place, &self.node_id)) {
            return Err(Error::WrongNode(format!("the requested topology leaves out node {}", self.node_id)).into());
        }
        if !new.parameters.ignored.is_empty() {
            tracing::info!(keys = ?new.parameters.ignored, "ignoring unknown class parameters");
        }
        self.steer(&new).await?;
        let volume = self.with_store(move |store| store.create(&new)).await?;
        Ok(Response::new(CreateVolumeResponse { volume: Some(self.wire(&volume)) }))
    }

    async fn delete_volume(&self, request: Request<DeleteVolumeRequest>) -> Reply<DeleteVolumeResponse> {
        match parse::volume_id(&request.get_ref().volume_id) {
            Ok(id) => self.with_store(move |store| store.delete(id)).await?,
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(Response::new(DeleteVolumeResponse {}))
    }

    async fn validate_volume_capabilities(
        &self,
        request: Request<ValidateVolumeCapabilitiesRequest>,
    ) -> Reply<ValidateVolumeCapabilitiesResponse> {
        let ValidateVolumeCapabilitiesRequest { volume_id, volume_context, volume_capabilities, parameters } =
            request.into_inner();
        if volume_capabilities.is_empty() {
            return Err(parse::missing("volume_capabilities").into());
        }
        let id = parse::volume_id(&volume_id)?;
        self.with_store(move |store| store.get(id)).await?;
        let verdict = parse::check_capabilities(&volume_capabilities).and(Parameters::parse(&parameters));
        let confirmed =
            validate_volume_capabilities_response::Confirmed { volume_context, volume_capabilities, parameters };
        Ok(Response::new(match verdict {
            Ok(_) => ValidateVolumeCapabilitiesResponse { confirmed: Some(confirmed), message: String::new() },
            Err(error) => ValidateVolumeCapabilitiesResponse { confirmed: None, message: error.to_string() },
        }))
    }

    async fn list_volumes(&self, request: Request<ListVolumesRequest>) -> Reply<ListVolumesResponse> {
        let ListVolumesRequest { max_entries, starting_token } = request.into_inner();
        let (after, limit) = parse::page(&starting_token, max_entries)?;
        let (volumes, more) = self.with_store(move |store| store.list(after, limit)).await?;
        let entry = |volume: &store::Volume| list_volumes_response::Entry {
            volume: Some(self.wire(volume)),
            status: Some(list_volumes_response::VolumeStatus { volume_condition: condition(volume.problem.clone()) }),
        };
        Ok(Response::new(ListVolumesResponse {
            entries: volumes.iter().map(entry).collect(),
            next_token: volumes.last().filter(|_| more).map(|last| last.id.to_string()).unwrap_or_default(),
        }))
    }

    async fn controller_get_volume(
        &self,
        request: Request<ControllerGetVolumeRequest>,
    ) -> Reply<ControllerGetVolumeResponse> {
        let id = parse::volume_id(&request.get_ref().volume_id)?;
        let (volume, problem) = match self.with_store(move |store| store.get(id)).await {
            Ok(volume) => (self.wire(&volume), volume.problem),
            // A pool that is away or a damaged record is the volume's condition, not a failure to report it.
            Err(Error::Refused(problem)) => (Volume { volume_id: id.to_string(), ..Volume::default() }, Some(problem)),
            Err(error) => return Err(error.into()),
        };
        let status = controller_get_volume_response::VolumeStatus { volume_condition: condition(problem) };
        Ok(Response::new(ControllerGetVolumeResponse { volume: Some(volume), status: Some(status) }))
    }

    async fn get_capacity(&self, request: Request<GetCapacityRequest>) -> Reply<GetCapacityResponse> {
        let request = request.into_inner();
        let location = Parameters::parse(&request.parameters)?.location;
        let free = self.with_store(move |store| store.free_bytes(location.as_deref())).await?;
        let elsewhere = request.accessible_topology.is_some_and(|place| !topology::includes(&place, &self.node_id));
        let available_capacity = match (elsewhere, self.unlimited_capacity) {
            (true, _) => 0,
            (false, true) => i64::MAX,
            (false, false) => signed(free),
        };
        Ok(Response::new(GetCapacityResponse { available_capacity }))
    }

    async fn controller_get_capabilities(
        &self,
        _: Request<ControllerGetCapabilitiesRequest>,
    ) -> Reply<ControllerGetCapabilitiesResponse> {
        use rpc::Type::*;
        let capabilities =
            [CreateDeleteVolume, ListVolumes, GetCapacity, GetVolume, VolumeCondition, SingleNodeMultiWriter]
                .map(|kind| ControllerServiceCapability { r#type: Some(Type::Rpc(Rpc { r#type: kind.into() })) });
        Ok(Response::new(ControllerGetCapabilitiesResponse { capabilities: capabilities.into() }))
    }
}

impl Driver {
    /// Fails if the claim's data is on another node.
    async fn steer(&self, new: &NewVolume) -> Result<()> {
        let (Some(steering), Some(claim)) = (&self.steering, &new.parameters.claim) else { return Ok(()) };
        let request = new.clone();
        match self.with_store(move |store| store.prospect(&request)).await? {
            Some(prospect) => steering.check(claim, &prospect).await,
            None => Ok(()),
        }
    }

    fn wire(&self, volume: &store::Volume) -> Volume {
        let context = [(PATH_ATTRIBUTE, volume.path.display().to_string()), (NODE_ATTRIBUTE, self.node_id.clone())];
        Volume {
            capacity_bytes: signed(volume.capacity),
            volume_id: volume.id.to_string(),
            volume_context: context.map(|(key, value)| (key.into(), value)).into(),
            content_source: None,
            accessible_topology: vec![topology::of(&self.node_id)],
        }
    }
}

fn condition(problem: Option<String>) -> Option<VolumeCondition> {
    Some(VolumeCondition { abnormal: problem.is_some(), message: problem.unwrap_or_else(|| "healthy".into()) })
}

fn signed(bytes: u64) -> i64 {
    i64::try_from(bytes).unwrap_or(i64::MAX)
}
