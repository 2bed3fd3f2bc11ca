//! The kind HttpService.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Authors, Kind, Naming, environment::Environment};
use crate::{
    status::Status,
    summary::{Fields, Summary, Tier, text},
    values::{
        Ref,
        names::{Host, Label},
    },
};

/// An HTTPS host name that leads to a Service.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "homelab.mortenolsen.pro", version = "v1", kind = "HttpService", plural = "httpservices", namespaced)]
#[kube(status = "HttpServiceStatus", printcolumn(name = "Host", type_ = "string", json_path = ".status.host"))]
pub struct HttpServiceSpec {
    /// The Environment whose domain and gateway to use.
    pub environment: Ref,
    /// The host name is `<subdomain>.<domain>`. The certificate covers only one level, so it has no dots.
    pub subdomain: Label,
    /// Where requests go.
    pub destination: Destination,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    /// A Service in this namespace, by its short or its full name. Other hosts need the Environment's consent.
    pub host: Host,
    /// The Service's port. It may be left out if the Service has only one.
    #[serde(default)]
    pub port: Port,
    /// Whether an https backend must show a publicly trusted certificate. By default only one outside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_certificate: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Port {
    /// The Service's port.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub number: Option<u16>,
    /// The name of the Service's port, if no number is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub name: Option<String>,
    /// What the backend speaks.
    #[serde(default)]
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Http,
    Https,
}

pub type HttpServiceStatus = Status<Facts>;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    /// The host name that this object holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Kind for HttpService {
    type Facts = Facts;
    const NAMING: Naming = Naming::Object(253 - "-destination-rule".len());
    const AUTHORS: Authors = Authors::AppAuthors;
    const TIER: Tier = Tier::App;

    fn summarize(object: &Fields, summary: &mut Summary) {
        summary.via = object.target::<Environment>("environment");
        summary.detail = text(&object.status["host"]);
    }
}

impl Protocol {
    pub fn default_port(self) -> (&'static str, u16) {
        match self {
            Self::Http => ("http", 80),
            Self::Https => ("https", 443),
        }
    }
}
