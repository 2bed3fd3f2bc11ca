//! Code generated from the `.proto` files beside this crate.

/// The Container Storage Interface.
pub mod csi {
    tonic::include_proto!("csi.v1");
}

/// Kubelet's plugin registration.
pub mod registration {
    tonic::include_proto!("pluginregistration");
}
