//! The objects of the stand-in's cluster: a pod on each of the nodes `a` and `b`, and a database with dumps on `b`.

use serde_json::{Value, json};

pub fn at(path: &str) -> Option<Value> {
    let pod = |node| {
        let spec = json!({"nodeName": node, "containers": []});
        json!({"metadata": {"name": node}, "spec": spec, "status": {"phase": "Running"}})
    };
    let mut object = match path.rsplit("/namespaces/").next()? {
        "homelab/pods" => json!({"items": [pod("a"), pod("b")]}),
        list if list.ends_with("/pods") || list.ends_with("/configmaps") => json!({"items": []}),
        "photos/postgresdatabases/app" => {
            json!({"spec": {"cluster": "home/home"}, "status": {"database": "photos_app"}})
        }
        "home/postgres-clusters/home-postgres-cluster" => json!({}),
        "home/persistentvolumeclaims/home-postgres-cluster-backups" => {
            json!({"spec": {"volumeName": "dumps"}, "status": {"phase": "Bound"}})
        }
        "photos/persistentvolumeclaims/on-nfs" => json!({"spec": {"volumeName": "nfs"}, "status": {"phase": "Bound"}}),
        "/api/v1/persistentvolumes/nfs" => json!({"spec": {"nfs": {"server": "nas", "path": "/"}}}),
        "/api/v1/persistentvolumes/dumps" => {
            let attributes = json!({"node": "b", "path": "/pool/dumps", "sizeEnforced": "false"});
            json!({"spec": {"csi": {"driver": "any", "volumeHandle": "1", "volumeAttributes": attributes}}})
        }
        _ => return None,
    };
    object["metadata"] = json!({});
    Some(object)
}
