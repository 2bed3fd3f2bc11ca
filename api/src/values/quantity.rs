//! Sizes and compute resources.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{checked_string, names::Name};

checked_string! {
    /// The size of a claim.
    Size, max 32,
    rule "isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi')) && !quantity(self).isGreaterThan(quantity('1Pi'))",
    "must be a size from 1Mi to 1Pi, such as 10Gi"
}

impl Size {
    /// The larger of this size and another, in bytes.
    pub fn larger(&self, other: Option<&str>) -> u64 {
        [Some(&**self), other].into_iter().flatten().filter_map(bytes).fold(0.0, f64::max) as u64
    }

    pub fn exceeds(&self, other: &str) -> bool {
        bytes(self).zip(bytes(other)).is_some_and(|(own, other)| own > other.ceil())
    }
}

fn bytes(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let factor = match &quantity[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        suffix => {
            let power = "KMGTPE".find(suffix[..1].to_ascii_uppercase().as_str())? + 1;
            f64::powi(if suffix.ends_with('i') { 1024.0 } else { 1000.0 }, power.try_into().ok()?)
        }
    };
    Some(number.parse::<f64>().ok()? * factor)
}

impl Default for Size {
    fn default() -> Self {
        Self("1Gi".into())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = json!([
    {
        "rule": "!isQuantity(self.size) || !isQuantity(oldSelf.size) || !quantity(self.size).isLessThan(quantity(oldSelf.size))",
        "message": "size cannot shrink",
    },
    {
        "rule": "has(self.storageClass) ? has(oldSelf.storageClass) && self.storageClass == oldSelf.storageClass : !has(oldSelf.storageClass)",
        "message": "storageClass cannot change, since the data would stay behind",
    },
])))]
pub struct Storage {
    /// The claim's size, from 1Mi to 1Pi. It cannot shrink.
    #[serde(default)]
    pub size: Size,
    /// The claim's StorageClass. It cannot change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<Name>,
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

impl Resources {
    /// The limit on memory in bytes. To Kubernetes a limit of 0 is none.
    pub fn memory_limit(&self) -> Option<u64> {
        let limit = match &self.limits.as_ref()?.memory.as_ref()?.0 {
            IntOrString::Int(number) => f64::from(*number),
            IntOrString::String(quantity) => bytes(quantity)?,
        };
        Some(limit as u64).filter(|limit| *limit > 0)
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_compared_by_value() {
        let exceeds = |size: &str, other| Size(size.into()).exceeds(other);
        assert!(exceeds("1.5Gi", "1Gi") && exceeds("1Gi", "1G") && exceeds("2e9", "1Gi") && exceeds("1M", "999k"));
        assert!(!exceeds("2048Mi", "2Gi") && !exceeds("1.1Gi", "1181116006400m") && !exceeds("1Gi", "nonsense"));
    }
}
