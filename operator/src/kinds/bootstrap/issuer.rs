//! The ClusterIssuer for Let's Encrypt, which proves a domain through Cloudflare's DNS.

use homelab_api::{kinds::bootstrap::Issuer, third_party::CLUSTER_ISSUER};
use serde_json::json;

use crate::runtime::Child;

const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

pub fn plan(issuer: &Issuer) -> Child {
    let cloudflare = &issuer.cloudflare;
    let (field, key) =
        if cloudflare.email.is_some() { ("apiKeySecretRef", "api-key") } else { ("apiTokenSecretRef", "api-token") };
    let secret = json!({
        "name": cloudflare.secret_name.as_ref().map_or(format!("cloudflare-{key}"), ToString::to_string),
        "key": cloudflare.secret_key.as_deref().unwrap_or(key),
    });
    let acme = json!({
        "server": issuer.server.as_deref().unwrap_or(LETS_ENCRYPT),
        "email": issuer.email,
        "privateKeySecretRef": {"name": "cluster-issuer-key"},
        "solvers": [{"dns01": {"cloudflare": {"email": cloudflare.email, field: secret}}}],
    });
    Child::new(CLUSTER_ISSUER.cluster_wide("cluster-issuer"), json!({"spec": {"acme": acme}}))
}

#[cfg(test)]
mod tests {
    use homelab_api::kinds::bootstrap::BootstrapSpec;

    use super::*;

    #[test]
    fn an_email_selects_the_originals_api_key() {
        let solver = |value| {
            plan(&serde_json::from_value::<BootstrapSpec>(value).unwrap().issuer).body["spec"]["acme"]["solvers"][0]["dns01"]["cloudflare"].clone()
        };
        assert_eq!(
            solver(json!({})),
            json!({"apiTokenSecretRef": {"name": "cloudflare-api-token", "key": "api-token"}})
        );
        assert_eq!(
            solver(json!({"issuer": {"cloudflare": {"email": "me@example.com"}}})),
            json!({"email": "me@example.com", "apiKeySecretRef": {"name": "cloudflare-api-key", "key": "api-key"}})
        );
    }
}
