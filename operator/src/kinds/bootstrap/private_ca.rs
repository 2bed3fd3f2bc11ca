//! The private CA, for a domain that no public CA would certify.
//!
//! The operator makes its key pair once and keeps it in the keyring, so that browsers go on trusting it after a
//! rebuild. cert-manager signs with it through an ordinary CA issuer.

use std::time::{Duration, SystemTime};

use homelab_api::{
    ObjectName, Reason,
    kinds::bootstrap::{Facts, PRIVATE_CA},
    third_party::CLUSTER_ISSUER,
};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::json;

use crate::{
    kinds::Pass,
    routing::tls::{self, CERTIFICATE, KEY},
    runtime::{Child, Halt, Outcome, secret},
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LIFETIME_DAYS: u32 = 20 * 365;

/// Keeps the CA's Secret and its ClusterIssuer. `namespace` is where cert-manager looks for the Secrets of
/// ClusterIssuers.
pub async fn keep(pass: &Pass, namespace: &str, facts: &mut Facts) -> Outcome {
    let kept = keep_key_pair(pass, namespace).await;
    // Environments replace each certificate that is not from the CA in the status. So the status names none while
    // the Secret may hold one that we do not know.
    if !kept.as_ref().is_err_and(Halt::is_transient) {
        facts.ca_certificate = kept.clone().ok();
    }
    kept?;
    let issuer = json!({"spec": {"ca": {"secretName": PRIVATE_CA}}});
    pass.apply_and_await(&Child::new(CLUSTER_ISSUER.cluster_wide(PRIVATE_CA), issuer)).await
}

/// Returns the CA's certificate.
async fn keep_key_pair(pass: &Pass, namespace: &str) -> Outcome<String> {
    pass.ensure_namespace(namespace).await?;
    let name = ObjectName::new(namespace, PRIVATE_CA);
    let durable = pass.durable_secret(&name).await?;
    let kept = (durable.values.text(CERTIFICATE)?, durable.values.text(KEY)?);
    let (certificate, key) = match kept {
        (None, None) => {
            durable.begin_generating()?;
            generate().map_err(|error| Halt::failed(Reason::NoCa, format!("cannot make a CA: {error}")))?
        }
        (certificate, key) => (certificate.unwrap_or_default().into(), key.unwrap_or_default().into()),
    };
    // A mistaken edit of the Secret must not replace the keyring's copy, which may be the only one.
    tls::examine_ca(&certificate, &key, SystemTime::now()).map_err(|defect| {
        let cure = "correct it, or delete it to get back the CA that the keyring has";
        Halt::stalled(Reason::InvalidSecret, format!("Secret {name} {defect}; {cure}"))
    })?;
    let values = [(CERTIFICATE, &certificate), (KEY, &key)];
    durable.record(values, []).await?;
    pass.apply(&secret::tls_child(&name, values).kept()).await?;
    if kept == (None, None) {
        pass.announce(Reason::CaCreated, format!("Made a new private CA, in Secret {name}"), false).await;
    }
    Ok(certificate)
}

/// Returns a certificate and its key, in PEM form.
fn generate() -> Result<(String, String), rcgen::Error> {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
    // Browsers look a CA up by its name, so two clusters must not have the same one.
    params.distinguished_name.push(DnType::CommonName, format!("homelab CA {:08x}", rand::random::<u32>()));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = params.not_before + DAY * LIFETIME_DAYS;
    Ok((params.self_signed(&key)?.pem(), key.serialize_pem()))
}
