//! The two Secrets behind the keyring: the token that its server asks for, and the user's keys.

use homelab_api::keyring::{Keys, LOSS, Loss};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{KeyringSettings, revision::Revision};
use crate::runtime::{root_cause, secret};

/// The annotation that the token's Secret gets once the keyring has answered in this cluster.
const REACHED: &str = "homelab.mortenolsen.pro/reached";
/// The annotation with the newest revision that the keyring is known to have had in this cluster.
const REVISION: &str = "homelab.mortenolsen.pro/revision";

pub struct Access {
    pub token: String,
    pub keys: Keys,
    /// The UID of the token's Secret, which tells this cluster from the one before a rebuild.
    pub cluster: String,
    pub reached: bool,
    pub revision: Option<Revision>,
    pub loss: Option<Loss>,
}

fn failure(name: &str, error: &kube::Error) -> String {
    format!("cannot use Secret {name}: {}", root_cause(error))
}

fn text(secret: &Secret, key: &str) -> Result<String, String> {
    let value = secret.data.as_ref().and_then(|data| String::from_utf8(data.get(key)?.0.clone()).ok());
    value.ok_or_else(|| format!("Secret {} has no key {key:?}", secret.name_any()))
}

impl Access {
    /// Reads both Secrets, and makes the token if there is none. A new token loses nothing, because no stored entry
    /// depends on it.
    pub async fn load(secrets: &Api<Secret>, settings: &KeyringSettings) -> Result<Self, String> {
        let name = &settings.keyring_token_secret;
        let token = match secrets.get_opt(name).await.map_err(|error| failure(name, &error))? {
            Some(secret) => secret,
            None => {
                let mut secret =
                    Secret { string_data: Some([("token".into(), secret::token())].into()), ..Secret::default() };
                secret.metadata.name = Some(name.clone());
                secrets.create(&PostParams::default(), &secret).await.map_err(|error| failure(name, &error))?
            }
        };
        let mut keys = Keys::default();
        if let Some(name) = &settings.keyring_key_secret {
            let secret = secrets.get_opt(name).await.map_err(|error| failure(name, &error))?;
            let secret = secret.ok_or_else(|| format!("Secret {name}, which holds its key, does not exist"))?;
            keys = Keys::parse(&text(&secret, "key")?).map_err(|why| format!("Secret {name}: {why}"))?;
        }
        Ok(Self {
            token: text(&token, "token")?,
            keys,
            cluster: token.uid().unwrap_or_default(),
            reached: token.annotations().contains_key(REACHED),
            revision: token.annotations().get(REVISION).and_then(|text| Revision::parse(text)),
            loss: token.annotations().get(LOSS).map(|word| Loss::parse(word)),
        })
    }
}

/// What is noted on the token's Secret, which is the cluster's own memory of the keyring.
pub enum Note<'a> {
    Reached,
    Revision(&'a Revision),
    /// The loss, and the revision at which the keyring goes on.
    Loss(Loss, &'a Revision),
    LossAccepted,
}

pub async fn note(secrets: &Api<Secret>, settings: &KeyringSettings, note: Note<'_>) -> Result<(), String> {
    let annotations = match note {
        Note::Reached => json!({REACHED: "true"}),
        Note::Revision(revision) => json!({REVISION: revision.to_string()}),
        Note::Loss(loss, revision) => json!({LOSS: loss.word(), REVISION: revision.to_string()}),
        Note::LossAccepted => json!({LOSS: Value::Null}),
    };
    let (name, patch) = (&settings.keyring_token_secret, json!({"metadata": {"annotations": annotations}}));
    let patched = secrets.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch)).await;
    patched.map(drop).map_err(|error| failure(name, &error))
}
