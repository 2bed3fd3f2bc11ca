//! The Identity service.

use homelab_proto::csi::{
    identity_server::Identity,
    plugin_capability::{Service, Type, VolumeExpansion, service, volume_expansion},
    *,
};
use tonic::{Request, Response};

use super::{Driver, Reply};

#[tonic::async_trait]
impl Identity for Driver {
    async fn get_plugin_info(&self, _: Request<GetPluginInfoRequest>) -> Reply<GetPluginInfoResponse> {
        let vendor_version = env!("CARGO_PKG_VERSION").into();
        Ok(Response::new(GetPluginInfoResponse { name: self.name.clone(), vendor_version }))
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<GetPluginCapabilitiesRequest>,
    ) -> Reply<GetPluginCapabilitiesResponse> {
        let capabilities = [service::Type::ControllerService, service::Type::VolumeAccessibilityConstraints]
            .map(|kind| PluginCapability { r#type: Some(Type::Service(Service { r#type: kind.into() })) });
        let online = Type::VolumeExpansion(VolumeExpansion { r#type: volume_expansion::Type::Online.into() });
        let capabilities = capabilities.into_iter().chain([PluginCapability { r#type: Some(online) }]).collect();
        Ok(Response::new(GetPluginCapabilitiesResponse { capabilities }))
    }

    /// Reports ready even while a pool is away. Otherwise the sidecars would wait here, and could not put the reason on
    /// a claim.
    async fn probe(&self, _: Request<ProbeRequest>) -> Reply<ProbeResponse> {
        Ok(Response::new(ProbeResponse { ready: Some(true) }))
    }
}
