//! A cluster in which the original operator left a cluster-wide CRD. Making one in the lab would delete every
//! Environment there, so the API server is a stand-in.

use std::process::Command;

use axum::http::{Method, StatusCode, Uri};
use serde_json::json;

/// It has only the Environment CRD, and takes no write but the Lease's.
async fn stand_in_api_server(method: Method, uri: Uri, body: String) -> (StatusCode, String) {
    if uri.path().ends_with("/environments.homelab.mortenolsen.pro") && method == Method::GET {
        let names = json!({"kind": "Environment", "plural": "environments"});
        let spec = json!({"group": "homelab.mortenolsen.pro", "scope": "Cluster", "names": names, "versions": []});
        return (StatusCode::OK, json!({"metadata": {}, "spec": spec}).to_string());
    }
    match method {
        Method::GET => {
            (StatusCode::NOT_FOUND, json!({"status": "Failure", "reason": "NotFound", "code": 404}).to_string())
        }
        _ if uri.path().ends_with("/leases") => (StatusCode::CREATED, body),
        _ => (StatusCode::FORBIDDEN, String::new()),
    }
}

#[tokio::test]
async fn the_operator_and_the_migration_refuse_in_words_before_they_change_anything() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}], "current-context": "c",
    });
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(stand_in_api_server)).into_future());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    for args in [&[][..], &["migrate"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_homelab-operator"));
        command.args(args).env_clear().env("KUBECONFIG", file.path());
        let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.starts_with("error: the CRD environments.homelab.mortenolsen.pro is cluster-wide"), "{said}");
        assert!(said.contains("migrate takes only the versions") && output.status.code() == Some(1), "{said}");
    }
}
