//! The kinds of other projects that the operator writes. Any of their CRDs may be missing.

use crate::frame::api::ApiKind;

const CERT_MANAGER: &str = "cert-manager.io";
const GATEWAY_API: &str = "gateway.networking.k8s.io";
const ISTIO: &str = "networking.istio.io";
const FLUX_HELM: &str = "helm.toolkit.fluxcd.io";
const FLUX_SOURCE: &str = "source.toolkit.fluxcd.io";

pub const CERTIFICATE: ApiKind = ApiKind::new(CERT_MANAGER, "v1", "Certificate", "certificates");
pub const CLUSTER_ISSUER: ApiKind = ApiKind::new(CERT_MANAGER, "v1", "ClusterIssuer", "clusterissuers");
pub const GATEWAY: ApiKind = ApiKind::new(GATEWAY_API, "v1", "Gateway", "gateways");
pub const HTTP_ROUTE: ApiKind = ApiKind::new(GATEWAY_API, "v1", "HTTPRoute", "httproutes");
pub const ISTIO_GATEWAY: ApiKind = ApiKind::new(ISTIO, "v1", "Gateway", "gateways");
pub const VIRTUAL_SERVICE: ApiKind = ApiKind::new(ISTIO, "v1", "VirtualService", "virtualservices");
pub const DESTINATION_RULE: ApiKind = ApiKind::new(ISTIO, "v1", "DestinationRule", "destinationrules");
pub const HELM_RELEASE: ApiKind = ApiKind::new(FLUX_HELM, "v2", "HelmRelease", "helmreleases");
pub const HELM_REPOSITORY: ApiKind = ApiKind::new(FLUX_SOURCE, "v1", "HelmRepository", "helmrepositories");

/// What a user must install to get the kinds of this API group.
pub fn provider(group: &str) -> &str {
    match group {
        CERT_MANAGER => "cert-manager",
        GATEWAY_API => "Gateway API",
        ISTIO => "Istio",
        FLUX_HELM | FLUX_SOURCE => "Flux",
        other => other,
    }
}
