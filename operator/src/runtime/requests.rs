//! Requests to the API server that subscribe no pass to anything.

use std::fmt::Debug;

use homelab_api::Address;
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource,
    api::{DynamicObject, ListParams},
};
use serde::de::DeserializeOwned;

use super::{Halt, Outcome};

/// The endpoint that serves the object at this address.
pub fn endpoint(client: &Client, address: &Address) -> Api<DynamicObject> {
    match address.object.namespace.as_str() {
        "" => Api::all_with(client.clone(), &address.kind.resource()),
        namespace => Api::namespaced_with(client.clone(), namespace, &address.kind.resource()),
    }
}

/// The objects with these labels, as the API server has them now.
pub async fn list_labelled<K>(
    client: &Client,
    namespace: &str,
    labels: impl IntoIterator<Item = (&'static str, String)>,
) -> Outcome<Vec<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let selector: Vec<_> = labels.into_iter().map(|(key, value)| format!("{key}={value}")).collect();
    let params = ListParams::default().labels(&selector.join(","));
    let found = Api::<K>::namespaced(client.clone(), namespace).list(&params).await;
    Ok(found.map_err(|error| Halt::from_api(K::plural(&()), error))?.items)
}
