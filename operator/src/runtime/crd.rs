//! CustomResourceDefinitions: generated from the types, and installed at start.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use homelab_api::{
    ApiKind,
    kinds::{Kind, Naming, cluster_wide_refusal},
    values::names::digest,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{Halt, MANAGER, drift::covers};

pub fn definition<K: Kind>() -> Value {
    let mut crd = json!(K::crd());
    crd["spec"]["names"]["categories"] = json!(["homelab"]);
    let version = &mut crd["spec"]["versions"][0];

    let ready = |field| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let mut columns = vec![
        json!({"name": "Ready", "type": "string", "jsonPath": ready("status")}),
        json!({"name": "Reason", "type": "string", "jsonPath": ready("reason")}),
    ];
    columns.extend(version["additionalPrinterColumns"].as_array().into_iter().flatten().cloned());
    columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
    columns.push(json!({"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1}));
    version["additionalPrinterColumns"] = json!(columns);

    let schema = &mut version["schema"]["openAPIV3Schema"];
    schema["description"] = schema["properties"]["spec"]["description"].clone();
    // GitOps tools take an object with no status at all for healthy.
    schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    let (check, message) = match K::NAMING {
        Naming::Object(max) => {
            (format!("self.metadata.name.size() <= {max}"), format!("the name may have at most {max} characters"))
        }
        Naming::Slug(max) => (
            format!("self.metadata.name.size() <= {max} && !self.metadata.name.contains('.')"),
            format!("the name must hold no dots and have at most {max} characters"),
        ),
        Naming::Service(max) => (
            format!("self.metadata.name.size() <= {max} && self.metadata.name.matches('^[a-z][-a-z0-9]*$')"),
            format!("the name must start with a letter, hold no dots and have at most {max} characters"),
        ),
    };
    // An object that has nothing to say, such as a RedisServer, may leave its spec out.
    if schema["properties"]["spec"]["required"].is_null()
        && schema["properties"]["spec"]["x-kubernetes-validations"].is_null()
    {
        schema["properties"]["spec"]["default"] = json!({});
    }
    // The rule applies only at creation, because an object that is older than the rule must still get its status and be
    // deletable.
    schema["x-kubernetes-validations"] =
        json!([{"rule": format!("oldSelf.hasValue() || ({check})"), "message": message, "optionalOldSelf": true}]);

    let hash = digest(crd.to_string());
    crd["metadata"]["annotations"][super::child::APPLIED_HASH] = json!(hash);
    crd
}

/// Installs or upgrades the CRDs. It changes none if one of them cannot be upgraded.
///
/// A definition is large, so each is made when it is needed, and the live ones are not decoded into their type.
pub async fn install(client: &Client, definitions: impl IntoIterator<Item = fn() -> Value>) -> Result<()> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiKind::of::<CustomResourceDefinition>().resource());
    let mut found = Vec::new();
    for definition in definitions {
        let crd = definition();
        let name = crd["metadata"]["name"].as_str().context("a CRD has no name")?.to_owned();
        let live = read(&api, &name).await?;
        ensure!(live["spec"]["scope"] != "Cluster", cluster_wide_refusal(&name));
        found.push((name, (!covers(&live, &crd)).then_some(definition)));
    }
    for (name, upgrade) in found {
        if let Some(definition) = upgrade {
            let applied = api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(definition())).await;
            applied.map_err(|error| failure("install", &name, error))?;
            tracing::info!("installed the CRD {name}");
        }
        tokio::time::timeout(Duration::from_secs(60), await_established(&api, &name))
            .await
            .with_context(|| format!("the CRD {name} is not served; kubectl describe crd {name} says why"))??;
    }
    Ok(())
}

/// The live CRD, or null if there is none.
async fn read(api: &Api<DynamicObject>, name: &str) -> Result<Value> {
    Ok(json!(api.get_opt(name).await.map_err(|error| failure("read", name, error))?))
}

async fn await_established(api: &Api<DynamicObject>, name: &str) -> Result<()> {
    loop {
        let live = read(api, name).await?;
        let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
        if conditions.any(|it| it["type"] == "Established" && it["status"] == "True") {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The API server's own words, without the dump of its whole reply that the error would print.
fn failure(verb: &str, name: &str, error: kube::Error) -> anyhow::Error {
    anyhow!(Halt::from_api(format_args!("cannot {verb} the CRD {name}"), error).message())
}
