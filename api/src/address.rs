//! Addresses of API objects, whether or not there is a Rust type for them.

use std::{borrow::Cow, fmt};

use kube::{Resource, api::ApiResource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ObjectName, third_party};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ApiKind {
    group: Cow<'static, str>,
    version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
}

/// The kind and the name of one object. Its namespace is empty if the kind is cluster-wide.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub kind: ApiKind,
    pub object: ObjectName,
}

/// An object as a status names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectId {
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, which is empty if the kind is cluster-wide.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl Address {
    pub fn id(&self) -> ObjectId {
        let ObjectName { namespace, name } = self.object.clone();
        ObjectId { kind: self.kind.kind.to_string(), namespace, name }
    }
}

impl ApiKind {
    pub fn of<K: Resource<DynamicType = ()>>() -> Self {
        Self { group: K::group(&()), version: K::version(&()), kind: K::kind(&()), plural: K::plural(&()) }
    }

    pub const fn new(group: &'static str, version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        use Cow::Borrowed;
        Self { group: Borrowed(group), version: Borrowed(version), kind: Borrowed(kind), plural: Borrowed(plural) }
    }

    pub fn at(self, namespace: &str, name: &str) -> Address {
        Address { kind: self, object: ObjectName::new(namespace, name) }
    }

    pub fn named(self, object: &ObjectName) -> Address {
        Address { kind: self, object: object.clone() }
    }

    pub fn cluster_wide(self, name: &str) -> Address {
        self.at("", name)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_string() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The message for a user whose API server does not serve this kind.
    pub fn absence(&self) -> String {
        format!("{} is not installed (no CRD {}.{})", third_party::provider(&self.group), self.plural, self.group)
    }

    pub fn resource(&self) -> ApiResource {
        ApiResource {
            group: self.group.to_string(),
            version: self.version.to_string(),
            api_version: self.api_version(),
            kind: self.kind.to_string(),
            plural: self.plural.to_string(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.object)
    }
}
