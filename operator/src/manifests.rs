//! The files that `make crds` writes from the kinds' types.

use homelab_api::kinds::{AnyKind, Authors};

use crate::kinds;

/// Every CustomResourceDefinition, as a YAML stream.
pub fn crds_yaml() -> anyhow::Result<String> {
    let documents =
        kinds::all().into_iter().map(|kind| Ok(format!("---\n{}", serde_saphyr::to_string(&(kind.crd)())?)));
    documents.collect()
}

/// The plural name of every kind, and whether app authors may make its objects. The chart's RBAC rules come from this.
pub fn chart_kinds_yaml() -> String {
    let line =
        |kind: &AnyKind| format!("{}: {{forAppAuthors: {}}}\n", kind.kind.plural, kind.authors == Authors::AppAuthors);
    let lines: String = homelab_api::kinds::all().iter().map(line).collect();
    format!("# `make crds` writes this file from the kinds in api/src/kinds.\n{lines}")
}
