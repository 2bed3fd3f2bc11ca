//! Deciding, without a write, whether a live object is as wanted.

use std::collections::HashMap;

use homelab_api::Address;
use parking_lot::Mutex;
use serde_json::Value;

/// The maps that must match exactly, because an extra key changes their meaning.
const EXACT: [&str; 5] = ["selector", "matchLabels", "podSelector", "namespaceSelector", "parameters"];

/// Whether `live` has everything in `wanted`. It may have more, since the API server adds defaults.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| {
            let live = live.get(key).unwrap_or(&Value::Null);
            if EXACT.contains(&key.as_str()) { live == wanted } else { covers(live, wanted) }
        }),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        // The API server leaves out some empty values.
        (Value::Null, Value::Object(wanted)) => wanted.is_empty(),
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        // A schema's bounds are floats, and the API server writes 1.0 as 1.
        (Value::Number(live), Value::Number(wanted)) if wanted.is_f64() => live.as_f64() == wanted.as_f64(),
        _ => live == wanted,
    }
}

/// Remembers the applies whose result differs from what was sent, because the API server rewrote `1024Mi` as `1Gi` or a
/// list also has someone else's items. Without this, each such apply would look like drift and cause the next.
#[derive(Default)]
pub struct Applied(Mutex<HashMap<Address, Version>>);

#[derive(PartialEq, Eq)]
pub struct Version {
    pub wanted_hash: String,
    pub resource_version: Option<String>,
}

impl Applied {
    pub fn is(&self, address: &Address, version: &Version) -> bool {
        self.0.lock().get(address) == Some(version)
    }

    pub fn set(&self, address: &Address, version: Option<Version>) {
        match version {
            Some(version) => self.0.lock().insert(address.clone(), version),
            None => self.0.lock().remove(address),
        };
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_are_not_drift() {
        let live = json!({"ports": [{"port": 1, "protocol": "TCP"}], "type": "ClusterIP"});
        assert!(covers(&live, &json!({"ports": [{"port": 1}], "data": {}})));
        assert!(covers(&json!(1), &json!(1.0)) && !covers(&json!(1), &json!(1.5)));
    }

    #[test]
    fn edits_removals_and_narrowed_selectors_are() {
        let wanted = json!({"ports": [{"port": 1}], "selector": {"app": "a"}});
        for live in [
            json!({"ports": [{"port": 2}], "selector": {"app": "a"}}),
            json!({"ports": [], "selector": {"app": "a"}}),
            json!({"ports": [{"port": 1}]}),
            json!({"ports": [{"port": 1}], "selector": {"app": "a", "extra": "b"}}),
        ] {
            assert!(!covers(&live, &wanted), "{live}");
        }
    }
}
