//! Which of Authentik's objects are a client's, and what they should hold.
//!
//! The application is made first and carries its owner's name, which outlives the cluster. A provider has no field
//! for that, so it is known by its link to the application or, before it has one, by its secret.

use homelab_api::{
    ObjectName, Reason,
    kinds::authentik_client::{AuthentikClient, Facts},
    labels::ADOPT_APPLICATIONS,
};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::runtime::{Child, Halt, Outcome, secret};

const MARK: &str = "homelab-operator: ";
/// The orders that mark a binding as ours, because bindings have no field for an owner.
const BINDING_ORDERS: std::ops::Range<i64> = 71_000..72_000;

#[derive(Clone, Deserialize)]
pub struct Application {
    pub pk: String,
    /// The id that bindings point to. Before 2026, Authentik gives it only as `pk`.
    pbm_uuid: Option<String>,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

#[derive(Clone, Deserialize)]
pub struct Provider {
    pub pk: i64,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

#[derive(Clone, Deserialize)]
pub struct Binding {
    pub pk: String,
    order: i64,
    group: Option<String>,
    #[serde(default)]
    negate: bool,
    #[serde(default = "homelab_api::values::on")]
    enabled: bool,
}

/// The ids of the things in Authentik that a provider refers to.
pub struct Defaults {
    pub authorization_flow: String,
    pub invalidation_flow: String,
    pub signing_key: String,
    pub scopes: Vec<String>,
}

/// Everything in Authentik that has one of the client's names, or is linked to something that has.
#[derive(Default)]
pub struct Observed {
    pub applications: Vec<Application>,
    pub providers: Vec<Provider>,
}

/// The part of [`Observed`] that is the client's.
pub struct Own<'a> {
    pub application: Option<&'a Application>,
    pub provider: Option<&'a Provider>,
}

/// What a client may take over of the things that no client has marked as its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Adoption {
    Nothing,
    /// The application of its name, if the client has that application's secret.
    WithSecret,
    /// Whatever has its names, because an administrator said so.
    Anything,
}

fn text<'a>(fields: &'a Map<String, Value>, key: &str) -> &'a str {
    fields.get(key).and_then(Value::as_str).unwrap_or_default()
}

impl Application {
    pub fn slug(&self) -> &str {
        text(&self.fields, "slug")
    }

    pub fn provider(&self) -> Option<i64> {
        self.fields.get("provider")?.as_i64()
    }

    pub fn binding_target(&self) -> &str {
        self.pbm_uuid.as_deref().unwrap_or(&self.pk)
    }

    /// Whether the provider is this application's. Ours are unlinked while their groups are missing, and are then
    /// known by their name.
    fn has(&self, provider: &Provider) -> bool {
        self.provider() == Some(provider.pk) || (self.owner().is_some() && self.slug() == provider.name())
    }

    fn owner(&self) -> Option<&str> {
        text(&self.fields, "meta_publisher").strip_prefix(MARK)
    }
}

impl Provider {
    pub fn name(&self) -> &str {
        text(&self.fields, "name")
    }

    pub fn assigned_slug(&self) -> Option<&str> {
        Some(text(&self.fields, "assigned_application_slug")).filter(|slug| !slug.is_empty())
    }

    pub fn secret(&self) -> Option<&str> {
        Some(text(&self.fields, "client_secret")).filter(|secret| !secret.is_empty())
    }
}

fn has_a_name_of(client: &AuthentikClient, provider: &Provider) -> bool {
    provider.name() == client.name_any() || text(&provider.fields, "client_id") == client.client_id()
}

impl Observed {
    /// Picks out the application and the provider that belong to this client. `secret` is the value in the client's
    /// Secret.
    pub fn own(&self, client: &AuthentikClient, facts: &Facts, secret: Option<&str>, adoption: Adoption) -> Own<'_> {
        let (owner, may_adopt) = (ObjectName::of(client).to_string(), adoption == Adoption::Anything);
        let has_secret_of = |provider: &Provider| secret.is_some() && provider.secret() == secret;
        let inherits = |application: &Application| {
            adoption == Adoption::WithSecret && self.providers.iter().any(|it| application.has(it) && has_secret_of(it))
        };
        let application = self.applications.iter().find(|application| match application.owner() {
            Some(marked) => marked == owner,
            None => {
                facts.application_id.as_ref() == Some(&application.pk)
                    || (application.slug() == client.name_any() && (may_adopt || inherits(application)))
            }
        });
        let is_anothers = |provider: &Provider| {
            self.applications.iter().any(|it| it.owner().is_some_and(|marked| marked != owner) && it.has(provider))
        };
        let provider = self.providers.iter().filter(|provider| !is_anothers(provider)).find(|provider| {
            let (named, remembered) = (has_a_name_of(client, provider), facts.provider_id == Some(provider.pk));
            let same_secret = has_secret_of(provider);
            if application.is_some_and(|application| application.provider() == Some(provider.pk)) {
                named || remembered || same_secret || may_adopt
            } else {
                // Ids are small numbers that a new database gives out again, so one alone proves nothing.
                provider.assigned_slug().is_none() && (same_secret || (named && (remembered || may_adopt)))
            }
        });
        Own { application, provider }
    }

    /// Fails if something that is not the client's has one of its names.
    pub fn check_free(&self, client: &AuthentikClient, own: &Own) -> Outcome {
        let foreign = |application: &&Application| own.application.is_none_or(|own| own.pk != application.pk);
        let conflict = |what: String, holder: Option<&Application>| {
            let message = match holder.and_then(Application::owner) {
                Some(holder) => format!("{what} belongs to AuthentikClient {holder}"),
                None => format!(
                    "{what} exists and the operator did not make it; an administrator can hand it over by listing {} in \
                     the server's annotation {ADOPT_APPLICATIONS}",
                    ObjectName::of(client)
                ),
            };
            Err(Halt::stalled(Reason::Conflict, message))
        };
        if let Some(holder) = self.applications.iter().filter(foreign).find(|other| other.slug() == client.name_any()) {
            return conflict(format!("application {}", holder.slug()), Some(holder));
        }
        let mut others = self.providers.iter().filter(|other| own.provider.is_none_or(|own| own.pk != other.pk));
        match others.find(|other| has_a_name_of(client, other)) {
            Some(other) => conflict(
                format!("provider {} with client id {}", other.name(), text(&other.fields, "client_id")),
                self.applications.iter().filter(foreign).find(|application| application.has(other)),
            ),
            None => Ok(()),
        }
    }
}

pub fn application(client: &AuthentikClient, provider: Option<i64>) -> Value {
    let mut body = json!({
        "slug": client.name_any(),
        "name": client.spec.display_name.as_ref().map_or(client.name_any(), ToString::to_string),
        "meta_publisher": format!("{MARK}{}", ObjectName::of(client)),
        "provider": provider,
    });
    // A member of any one of the groups may sign in. Without groups the mode is the administrator's to choose.
    if !client.spec.groups.is_empty() {
        body["policy_engine_mode"] = json!("any");
    }
    body
}

/// The provider that the client should have. `live` shows whether this version of Authentik has grant types: from
/// 2026.5 a provider without them refuses every login, and earlier versions do not know the field.
pub fn provider(client: &AuthentikClient, secret: &str, defaults: &Defaults, live: Option<&Provider>) -> Value {
    let uris =
        client.spec.redirect_uris.iter().map(|uri| json!({"url": uri.url.trim(), "matching_mode": uri.matching_mode}));
    let mut body = json!({
        "name": client.name_any(),
        "client_id": client.client_id(),
        "client_secret": secret,
        "client_type": client.spec.client_type,
        "sub_mode": client.spec.sub_mode,
        "issuer_mode": "per_provider",
        "redirect_uris": uris.collect::<Vec<_>>(),
        "authorization_flow": defaults.authorization_flow,
        "invalidation_flow": defaults.invalidation_flow,
        // Without a signing key, tokens are signed with HS256, which many apps refuse.
        "signing_key": defaults.signing_key,
        "property_mappings": defaults.scopes,
    });
    if live.is_some_and(|live| live.fields.contains_key("grant_types")) {
        body["grant_types"] = json!(["authorization_code", "refresh_token"]);
    }
    body
}

/// Whether a write would change anything. Authentik keeps no order in its lists, and adds fields to their items.
pub fn differs(live: &Map<String, Value>, wanted: &Value) -> bool {
    fn same(live: &Value, wanted: &Value) -> bool {
        match (live, wanted) {
            (Value::Object(live), Value::Object(_)) => !differs(live, wanted),
            (Value::Array(live), Value::Array(wanted)) => {
                wanted.iter().all(|wanted| live.iter().any(|live| same(live, wanted)))
                    && live.iter().all(|live| wanted.iter().any(|wanted| same(live, wanted)))
            }
            _ => live == wanted,
        }
    }
    wanted.as_object().into_iter().flatten().any(|(key, wanted)| !same(live.get(key).unwrap_or(&Value::Null), wanted))
}

/// Returns the bindings to make and those to remove. Make the new ones first, because an application without a binding
/// is open to all.
pub fn bindings<'a>(target: &str, groups: &[String], live: &'a [Binding]) -> (Vec<Value>, Vec<&'a Binding>) {
    let admits =
        |binding: &Binding, group: &String| binding.group.as_ref() == Some(group) && binding.enabled && !binding.negate;
    let ours = || live.iter().filter(|binding| BINDING_ORDERS.contains(&binding.order));
    let missing = groups.iter().filter(|group| !ours().any(|binding| admits(binding, group)));
    let free_orders = BINDING_ORDERS.filter(|order| !ours().any(|binding| binding.order == *order));
    let make = missing
        .zip(free_orders)
        .map(|(group, order)| json!({"target": target, "group": group, "order": order, "enabled": true}));
    (make.collect(), ours().filter(|binding| !groups.iter().any(|group| admits(binding, group))).collect())
}

pub fn secret(client: &AuthentikClient, url: &str, client_secret: &str) -> Child {
    let shared = format!("{url}/application/o/");
    let own = format!("{shared}{}/", client.name_any());
    let data = [
        ("clientId", client.client_id()),
        ("clientSecret", client_secret.into()),
        ("configuration", format!("{own}.well-known/openid-configuration")),
        ("endSession", format!("{own}end-session/")),
        ("jwks", format!("{own}jwks/")),
        ("configurationIssuer", own),
        ("authorization", format!("{shared}authorize/")),
        ("token", format!("{shared}token/")),
        ("userinfo", format!("{shared}userinfo/")),
    ];
    secret::child(&client.secret_name(), data)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::example;

    /// The application `wiki` with this publisher, and its provider.
    fn wiki(publisher: &str, linked: bool) -> Observed {
        let application =
            json!({"pk": "a", "slug": "wiki", "meta_publisher": publisher, "provider": linked.then_some(1)});
        let provider = json!({
            "pk": 1, "name": "wiki", "client_id": "wiki", "client_secret": "known",
            "assigned_application_slug": linked.then_some("wiki"),
        });
        Observed {
            applications: vec![serde_json::from_value(application).unwrap()],
            providers: vec![serde_json::from_value(provider).unwrap()],
        }
    }

    /// Whether a client of the namespace `new`, with the client id `wiki`, gets the provider, or else why not.
    fn takes(observed: &Observed, name: &str, secret: Option<&str>, adoption: Adoption) -> Result<bool, String> {
        let client = example("new", name, json!({"server": "sso", "redirectUris": [], "clientId": "wiki"}));
        let own = observed.own(&client, &Facts::default(), secret, adoption);
        observed.check_free(&client, &own).map(|()| own.provider.is_some()).map_err(|halt| halt.message())
    }

    #[test]
    fn what_another_client_has_marked_is_never_adopted() {
        for (name, linked) in [("wiki", true), ("wiki", false), ("other", true), ("other", false)] {
            for adoption in [Adoption::Nothing, Adoption::WithSecret, Adoption::Anything] {
                let refusal = takes(&wiki("homelab-operator: old/wiki", linked), name, None, adoption).unwrap_err();
                assert!(refusal.ends_with("belongs to AuthentikClient old/wiki"), "{refusal}");
            }
        }
    }

    #[test]
    fn an_heir_needs_the_secret_and_an_administrator_does_not() {
        let unmarked = wiki("", true);
        assert_eq!(takes(&unmarked, "wiki", Some("known"), Adoption::WithSecret), Ok(true));
        assert_eq!(takes(&unmarked, "wiki", None, Adoption::Anything), Ok(true));
        for (secret, adoption) in
            [(None, Adoption::WithSecret), (Some("guess"), Adoption::WithSecret), (Some("known"), Adoption::Nothing)]
        {
            assert!(takes(&unmarked, "wiki", secret, adoption).unwrap_err().contains(ADOPT_APPLICATIONS));
        }
    }
}
