//! Reading the certificate of the private CA from the Bootstrap object.

use std::io::Write;

use anyhow::{Context, Result, bail};
use homelab_api::kinds::bootstrap::{self, Bootstrap};
use kube::{Api, Client};

pub async fn print(client: Client) -> Result<()> {
    let name = bootstrap::object_name();
    let bootstrap = Api::<Bootstrap>::namespaced(client, &name.namespace).get(&name.name).await;
    let status = bootstrap.with_context(|| format!("cannot read Bootstrap {name}"))?.status.unwrap_or_default();
    let Some(certificate) = status.facts.ca_certificate else {
        bail!(
            "there is no private CA: bootstrap.privateCa is switched off, or it is not made yet. \
             `kubectl -n {} get bootstrap {} -o wide` says what it waits for",
            name.namespace,
            name.name
        );
    };
    Ok(writeln!(std::io::stdout(), "{}", certificate.trim_end())?)
}
