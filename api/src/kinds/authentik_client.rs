//! The kind AuthentikClient.

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Authors, Kind, Naming, authentik_server::AuthentikServer};
use crate::{
    ObjectName,
    status::Status,
    summary::{Fields, Summary, Tier},
    values::{Ref, checked_string, matches},
};

/// An OpenID Connect client in Authentik, with its credentials and URLs in the Secret `authentik-client-<name>`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "homelab.mortenolsen.pro",
    version = "v1",
    kind = "AuthentikClient",
    plural = "authentikclients",
    namespaced
)]
#[kube(status = "AuthentikClientStatus", printcolumn(name = "Server", type_ = "string", json_path = ".spec.server"))]
#[serde(rename_all = "camelCase")]
pub struct AuthentikClientSpec {
    /// The AuthentikServer.
    pub server: Ref,
    /// Where Authentik may send a user back to.
    #[schemars(length(max = 64))]
    pub redirect_uris: Vec<RedirectUri>,
    /// A public client, such as a phone app, cannot keep a secret.
    #[serde(default)]
    pub client_type: ClientType,
    /// What identifies a user in the `sub` claim. Changing it makes every user a new one to the app.
    #[serde(default)]
    pub sub_mode: SubMode,
    /// The OAuth client id. By default it is the object's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<ClientId>,
    /// The name that users see; by default the object's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<Text>,
    /// The scopes that the app may request; by default openid, email, profile and offline_access.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub scopes: Option<Vec<Scope>>,
    /// If given, only members of these Authentik groups may sign in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub groups: Vec<Text>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedirectUri {
    /// The URL, or a regular expression for it.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// How `url` is compared.
    #[serde(default)]
    pub matching_mode: MatchingMode,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MatchingMode {
    #[default]
    Strict,
    Regex,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientType {
    #[default]
    Confidential,
    Public,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubMode {
    #[default]
    HashedUserId,
    UserId,
    UserUuid,
    UserUsername,
    UserEmail,
    UserUpn,
}

checked_string! {
    ClientId, max 255, rule matches("[!-~]+"), "must be printable ASCII without spaces"
}

checked_string! {
    /// Text without spaces at either end. Authentik trims what it stores, so a padded value would look like drift for
    /// ever.
    Text, max 150, rule matches(r"\S(.*\S)?"), "must be one line, without spaces at either end"
}

checked_string! {
    /// The name of a scope. Authentik's own are refused, because with them an app could act as the user in Authentik's
    /// API.
    Scope, max 128, rule format!("{} && !self.startsWith('ak_')", matches("[A-Za-z0-9][-A-Za-z0-9_:.]*")),
    "must be a scope name, and not one of Authentik's own"
}

pub type AuthentikClientStatus = Status<Facts>;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    /// The AuthentikServer that has the application.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<Ref>,
    /// The application's id in Authentik.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application_id: Option<String>,
    /// The provider's id in Authentik.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<i64>,
}

impl Kind for AuthentikClient {
    type Facts = Facts;
    /// The name becomes a slug, and Authentik 2025.6 allows 50 characters in one.
    const NAMING: Naming = Naming::Slug(50);
    const AUTHORS: Authors = Authors::AppAuthors;
    const TIER: Tier = Tier::App;

    fn summarize(object: &Fields, summary: &mut Summary) {
        summary.via = object.target::<AuthentikServer>("server");
    }
}

impl AuthentikClient {
    pub fn client_id(&self) -> String {
        self.spec.client_id.as_ref().map_or(self.name_any(), ToString::to_string)
    }

    pub fn scopes(&self) -> Vec<&str> {
        match &self.spec.scopes {
            Some(scopes) => scopes.iter().map(|scope| &**scope).collect(),
            None => vec!["openid", "email", "profile", "offline_access"],
        }
    }

    pub fn secret_name(&self) -> ObjectName {
        ObjectName { name: format!("authentik-client-{}", self.name_any()), ..ObjectName::of(self) }
    }
}
