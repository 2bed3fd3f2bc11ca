//! An object that a plan wants to exist.

use homelab_api::{Address, values::names::digest};
use serde_json::{Value, json};

use super::Owner;

/// The annotation that holds a hash of what was last applied. Comparing fields finds edits, but only this hash shows
/// that a field is no longer wanted.
pub(super) const APPLIED_HASH: &str = "homelab.mortenolsen.pro/applied-hash";

#[derive(Clone, Debug)]
pub struct Child {
    pub address: Address,
    /// The manifest, without what the address and the owner determine.
    pub body: Value,
    pub(super) replace: Replace,
    outlives_owner: bool,
}

/// What to do when the wanted object differs from the live one in an immutable field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    Never,
    /// The object is deleted and made again.
    Outright,
    /// The object is deleted and made again, but its pods run on and the new object takes them over.
    KeepingPods,
}

impl Child {
    /// Nulls in `body` stand for fields that are left out.
    pub fn new(address: Address, mut body: Value) -> Self {
        drop_nulls(&mut body);
        Self { address, body, replace: Replace::Never, outlives_owner: false }
    }

    pub fn replaceable(self, replace: Replace) -> Self {
        Self { replace, ..self }
    }

    /// Makes the child outlive its owner. This is for data and for the credentials that open it.
    pub fn kept(self) -> Self {
        Self { outlives_owner: true, ..self }
    }

    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.body["metadata"]["annotations"][key] = json!(value);
        self
    }

    /// The whole manifest, and its hash.
    pub(super) fn manifest(&self, owner: &Owner) -> (Value, String) {
        let (mut manifest, object) = (self.body.clone(), &self.address.object);
        manifest["apiVersion"] = json!(self.address.kind.api_version());
        manifest["kind"] = json!(self.address.kind.kind);
        let metadata = &mut manifest["metadata"];
        metadata["name"] = json!(object.name);
        if !object.namespace.is_empty() {
            metadata["namespace"] = json!(object.namespace);
        }
        for (key, value) in owner.labels() {
            metadata["labels"][key] = json!(value);
        }
        // Kubernetes allows no owner in another namespace, so such a child is removed by its owner's clean-up instead.
        if object.namespace == owner.address.object.namespace && !self.outlives_owner {
            metadata["ownerReferences"] = json!([{
                "apiVersion": owner.address.kind.api_version(),
                "kind": owner.address.kind.kind,
                "name": owner.address.object.name,
                "uid": owner.uid,
                "controller": true,
            }]);
        }
        let hash = digest(manifest.to_string());
        manifest["metadata"]["annotations"][APPLIED_HASH] = json!(hash);
        (manifest, hash)
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
