//! The Node service.

use homelab_proto::csi::{
    node_server::Node,
    node_service_capability::{Rpc, Type, rpc},
    *,
};
use tonic::{Request, Response};

use super::{Driver, Reply, parse, topology};
use crate::error::Error;

#[tonic::async_trait]
impl Node for Driver {
    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Reply<NodePublishVolumeResponse> {
        let request = request.into_inner();
        let target = parse::target_path(&request.target_path)?;
        let capability = request.volume_capability.ok_or_else(|| parse::missing("volume_capability"))?;
        let mut access = parse::access(&capability)?;
        access.flags.read_only |= request.readonly;
        let id = parse::volume_id(&request.volume_id)?;
        self.with_store(move |store| store.publish(id, &target, access)).await?;
        Ok(Response::new(NodePublishVolumeResponse {}))
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Reply<NodeUnpublishVolumeResponse> {
        let request = request.into_inner();
        let target = parse::target_path(&request.target_path)?;
        match parse::volume_id(&request.volume_id) {
            Ok(id) => self.with_store(move |store| store.unpublish(id, &target)).await?,
            // No publish can have succeeded for it, so there is nothing to undo.
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(Response::new(NodeUnpublishVolumeResponse {}))
    }

    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Reply<NodeGetCapabilitiesResponse> {
        let capabilities = [rpc::Type::SingleNodeMultiWriter]
            .map(|kind| NodeServiceCapability { r#type: Some(Type::Rpc(Rpc { r#type: kind.into() })) });
        Ok(Response::new(NodeGetCapabilitiesResponse { capabilities: capabilities.into() }))
    }

    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Reply<NodeGetInfoResponse> {
        let accessible_topology = Some(topology::of(&self.node_id));
        Ok(Response::new(NodeGetInfoResponse { node_id: self.node_id.clone(), accessible_topology }))
    }
}
