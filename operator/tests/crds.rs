use std::process::Command;

use serde_json::Value;

fn printed(command: &str) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_homelab-operator")).arg(command).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_committed_crds_are_current() {
    assert!(printed("crds") == include_str!("../../manifests/crds.yaml"), "run make crds");
}

#[test]
fn the_charts_list_of_kinds_is_current() {
    assert_eq!(printed("chart-kinds"), include_str!("../../charts/homelab/kinds.yaml"), "run make crds");
}

#[test]
fn every_field_has_a_description() {
    fn check(path: &str, schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            assert!(field["description"].is_string(), "{path} has no description");
            check(&path, field);
            check(&path, &field["items"]);
        }
    }
    let crds: Vec<Value> = serde_saphyr::from_multiple(&printed("crds")).unwrap();
    assert!(!crds.is_empty());
    for crd in crds {
        check(crd["metadata"]["name"].as_str().unwrap(), &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    }
}
