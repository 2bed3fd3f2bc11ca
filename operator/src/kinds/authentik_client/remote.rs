//! Reading and writing a client's objects in Authentik.

use homelab_api::{Reason, kinds::authentik_client::AuthentikClient};
use kube::ResourceExt;
use serde::Deserialize;

use super::plan::{self, Application, Binding, Defaults, Observed, Own, Provider};
use crate::{
    clients::authentik::Api,
    runtime::{Halt, Outcome, secret::url_part},
};

const APPLICATIONS: &str = "core/applications";
const PROVIDERS: &str = "providers/oauth2";
const BINDINGS: &str = "policies/bindings";
const STANDARD_SCOPES: [&str; 4] = ["openid", "email", "profile", "offline_access"];

#[derive(Deserialize)]
struct Id {
    pk: String,
}

fn application_path(slug: &str) -> String {
    format!("{APPLICATIONS}/{}", url_part(slug))
}

/// Reads everything in Authentik that has one of the client's names. Applications are read by slug, because Authentik
/// filters their list by policy and caches it.
pub async fn observe(api: &Api, client: &AuthentikClient) -> Outcome<Observed> {
    let (name, mut observed) = (client.name_any(), Observed::default());
    observed.applications.extend(api.get::<Application>(&application_path(&name)).await?);
    let mut providers: Vec<Provider> = Vec::new();
    if let Some(linked) = observed.applications.first().and_then(Application::provider) {
        providers.extend(api.get(&format!("{PROVIDERS}/{linked}")).await?);
    }
    providers.extend(api.list(PROVIDERS, &[("client_id", &client.client_id())]).await?);
    providers.extend(api.list(PROVIDERS, &[("name", &name)]).await?);
    for provider in providers {
        if observed.providers.iter().any(|seen| seen.pk == provider.pk) {
            continue;
        }
        // A provider without a link may still be another client's, whose application then has its name.
        let is_slug = |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if let Some(slug) = provider.assigned_slug().or(Some(provider.name()).filter(is_slug)).filter(|it| *it != name)
        {
            observed.applications.extend(api.get::<Application>(&application_path(slug)).await?);
        }
        observed.providers.push(provider);
    }
    Ok(observed)
}

/// Looks up the flows, the key and the scopes that a provider needs. Authentik makes them a while after its first
/// start, so this waits for them.
pub async fn defaults(api: &Api, client: &AuthentikClient) -> Outcome<Defaults> {
    let absent = |what: String| Halt::polling(Reason::NotInAuthentik, format!("Authentik has no {what}"));
    let flow = async |slug: &str| -> Outcome<String> {
        Ok(api.get::<Id>(&format!("flows/instances/{slug}")).await?.ok_or_else(|| absent(format!("flow {slug}")))?.pk)
    };
    let first = async |path: &str, filter: (&str, &str), what: String| -> Outcome<String> {
        api.list::<Id>(path, &[filter]).await?.into_iter().map(|found| found.pk).min().ok_or_else(|| absent(what))
    };
    let key = "authentik Self-signed Certificate";
    let mut defaults = Defaults {
        authorization_flow: flow("default-provider-authorization-implicit-consent").await?,
        invalidation_flow: flow("default-provider-invalidation-flow").await?,
        signing_key: first("crypto/certificatekeypairs", ("name", key), format!("key pair {key:?}")).await?,
        scopes: Vec::new(),
    };
    for scope in client.scopes() {
        let managed = format!("goauthentik.io/providers/oauth2/scope-{scope}");
        let filter =
            if STANDARD_SCOPES.contains(&scope) { ("managed", managed.as_str()) } else { ("scope_name", scope) };
        defaults.scopes.push(first("propertymappings/provider/scope", filter, format!("scope {scope}")).await?);
    }
    Ok(defaults)
}

/// The ids of the client's groups that exist, and the names of those that do not.
pub async fn groups<'a>(api: &Api, client: &'a AuthentikClient) -> Outcome<(Vec<String>, Vec<&'a str>)> {
    let (mut ids, mut missing) = (Vec::new(), Vec::new());
    for name in &client.spec.groups {
        let found = api.list::<Id>("core/groups", &[("name", name), ("include_users", "false")]).await?;
        missing.extend(found.is_empty().then_some(&**name));
        ids.extend(found.into_iter().map(|group| group.pk));
    }
    ids.sort();
    ids.dedup();
    Ok((ids, missing))
}

pub async fn write_application(
    api: &Api,
    client: &AuthentikClient,
    live: Option<&Application>,
    provider: Option<i64>,
) -> Outcome<Application> {
    let body = plan::application(client, provider);
    match live {
        None => api.post(APPLICATIONS, &body).await,
        Some(live) if plan::differs(&live.fields, &body) => api.patch(&application_path(live.slug()), &body).await,
        Some(live) => Ok(live.clone()),
    }
}

pub async fn write_provider(
    api: &Api,
    client: &AuthentikClient,
    live: Option<&Provider>,
    secret: &str,
    defaults: &Defaults,
) -> Outcome<i64> {
    let live = match live {
        Some(live) => live.clone(),
        None => api.post(PROVIDERS, &plan::provider(client, secret, defaults, None)).await?,
    };
    let body = plan::provider(client, secret, defaults, Some(&live));
    if plan::differs(&live.fields, &body) {
        api.patch::<Provider>(&format!("{PROVIDERS}/{}", live.pk), &body).await?;
    }
    Ok(live.pk)
}

pub async fn write_bindings(api: &Api, application: &Application, groups: &[String]) -> Outcome {
    let target = application.binding_target();
    let live: Vec<Binding> = api.list(BINDINGS, &[("target", target)]).await?;
    let (make, remove) = plan::bindings(target, groups, &live);
    for body in &make {
        api.post::<Id>(BINDINGS, body).await?;
    }
    for binding in remove {
        api.delete(&format!("{BINDINGS}/{}", url_part(&binding.pk))).await?;
    }
    Ok(())
}

/// Removes a client's objects. The provider goes first, because only the application proves whose it is.
pub async fn remove(api: &Api, own: &Own<'_>) -> Outcome {
    if let Some(provider) = own.provider {
        api.delete(&format!("{PROVIDERS}/{}", provider.pk)).await?;
    }
    match own.application {
        Some(application) => api.delete(&application_path(application.slug())).await,
        None => Ok(()),
    }
}
