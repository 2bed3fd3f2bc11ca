//! Sizes and compute resources.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::checked_string;

checked_string! {
    /// The size of a claim.
    Size, max 32,
    rule "isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi')) && !quantity(self).isGreaterThan(quantity('1Pi'))",
    "must be a size from 1Mi to 1Pi, such as 10Gi"
}

impl Default for Size {
    fn default() -> Self {
        Self("1Gi".into())
    }
}

/// A Kubernetes quantity that is not negative.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Amount(IntOrString);

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "pattern": r"^([0-9]{1,18}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[mkMGTPE])?$",
        })
    }
}

/// What a container reserves, and the most that it may use.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What the scheduler reserves.
    #[serde(skip_serializing_if = "Option::is_none")]
    requests: Option<Compute>,
    /// The most that the container may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<Compute>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Compute {
    /// Cores, such as 2 or 500m.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<Amount>,
    /// Bytes, such as 512Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<Amount>,
    /// Bytes of logs and temporary files.
    #[serde(skip_serializing_if = "Option::is_none")]
    ephemeral_storage: Option<Amount>,
}
