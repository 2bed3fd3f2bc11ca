//! AuthentikClient: an OpenID Connect provider and application in Authentik.

mod plan;
mod remote;

use homelab_api::{
    ApiKind, ObjectName, Reason,
    kinds::{
        authentik_client::{AuthentikClient, Facts},
        authentik_server::AuthentikServer,
        environment::Environment,
    },
    labels::{ADOPT_APPLICATIONS, INHERIT_APPLICATIONS},
    values::{Rank, listed},
};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::ResourceExt;

use self::plan::Adoption;
use super::{Pass, Platform, shared::environments};
use crate::{
    clients::authentik::Api,
    runtime::{Halt, Outcome, Reconcile, readiness, secret::Values},
};

const SECRET_KEY: &str = "clientSecret";

impl Reconcile<Platform> for AuthentikClient {
    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let server_name = self.spec.server.resolve(self);
        let server: AuthentikServer = pass.need(&server_name).await?;
        environments::join(pass, &server.spec.environment.resolve(&server)).await?;
        pass.need_ready::<AuthentikServer>(&server_name).await?;
        if facts.server.as_ref().is_some_and(|former| former.resolve(self) != server_name) {
            if let Err(halt) = withdraw(self, pass, facts).await {
                pass.announce(
                    Reason::Abandoned,
                    format!("The application stays on its former server: {}", halt.message()),
                    true,
                )
                .await;
            }
            *facts = Facts::default();
        }
        let (api, url) = server_api(&server, pass).await?;

        let durable = pass.durable_secret(&self.secret_name()).await?;
        let kept = durable.values.text(SECRET_KEY)?;
        let observed = remote::observe(&api, self).await?;
        let own = observed.own(self, facts, kept, adoption(self, &server));
        let rivals = rivals(self, pass, &server_name, &server).await?;
        observed.check_free(self, &own)?;
        if let Some(older) = rivals
            .into_iter()
            .min()
            .filter(|rank| own.application.is_none() && own.provider.is_none() && *rank < ObjectName::rank(self))
        {
            return Err(Halt::stalled(
                Reason::Conflict,
                format!("the name or client id belongs to AuthentikClient {}", older.1),
            ));
        }
        let defaults = remote::defaults(&api, self).await?;
        let (groups, missing) = remote::groups(&api, self).await?;

        // A Secret that was lost gets its value back from Authentik, because the app already knows that one. The value
        // is trimmed, as Authentik would trim it.
        let client_secret = kept
            .or(own.provider.and_then(|provider| provider.secret()))
            .map_or_else(|| durable.generate(), |it| Ok(it.trim().into()))?;
        durable.record([(SECRET_KEY, &client_secret)], []).await?;
        pass.apply(&plan::secret(self, &url, &client_secret)).await?;
        facts.server = Some(server_name.into());
        // Without a binding everyone could sign in, so an application with none of its groups gets no provider.
        let closed = groups.is_empty() && !missing.is_empty();
        let application = match own.application {
            Some(live) if !closed => live.clone(),
            live => remote::write_application(&api, self, live, None).await?,
        };
        facts.application_id = Some(application.pk.clone());
        remote::write_bindings(&api, &application, &groups).await?;
        let provider = remote::write_provider(&api, self, own.provider, &client_secret, &defaults).await?;
        facts.provider_id = Some(provider);
        remote::write_application(&api, self, Some(&application), (!closed).then_some(provider)).await?;
        match missing.as_slice() {
            [] => Ok(()),
            names => Err(Halt::polling(Reason::NotInAuthentik, format!("Authentik has no group {}", names.join(", ")))),
        }
    }

    fn needs_clean_up(&self) -> bool {
        true
    }

    async fn clean_up(&self, pass: &Pass, facts: &Facts) -> Outcome {
        let Err(halt) = withdraw(self, pass, facts).await else { return Ok(()) };
        let deleted = self.metadata.deletion_timestamp.as_ref().map_or(0, |time| time.0.as_second());
        let patience = pass.settings().abandon_after_seconds;
        if facts.server.is_some() && Timestamp::now().as_second() - deleted < patience.into() {
            return Err(Halt::polling(halt.reason, format!("{}; giving up after {patience} s", halt.message())));
        }
        pass.announce(
            Reason::Abandoned,
            format!("The application may still be in Authentik: {}", halt.message()),
            true,
        )
        .await;
        Ok(())
    }
}

fn adoption(client: &AuthentikClient, server: &AuthentikServer) -> Adoption {
    let name = ObjectName::of(client).to_string();
    let lists = |key| listed(server.annotations().get(key).map(String::as_str)).any(|entry| entry == name);
    match (lists(ADOPT_APPLICATIONS), lists(INHERIT_APPLICATIONS)) {
        (true, _) => Adoption::Anything,
        (false, true) => Adoption::WithSecret,
        (false, false) => Adoption::Nothing,
    }
}

/// Removes the provider and the application from the server that has them, if it still exists.
async fn withdraw(client: &AuthentikClient, pass: &Pass, facts: &Facts) -> Outcome {
    let server = facts.server.as_ref().unwrap_or(&client.spec.server).resolve(client);
    let Some(server) = pass.get::<AuthentikServer>(&server).await? else { return Ok(()) };
    let (api, _) = server_api(&server, pass).await?;
    let kept = pass.own_secret(&client.secret_name()).await.unwrap_or_default();
    let observed = remote::observe(&api, client).await?;
    remote::remove(&api, &observed.own(client, facts, kept.text(SECRET_KEY).unwrap_or_default(), Adoption::Nothing))
        .await
}

/// The ranks of the other clients that want this one's name or client id on the same server. They decide who may make
/// the application. Once it exists, its mark says who has the name.
async fn rivals(
    client: &AuthentikClient,
    pass: &Pass,
    server_name: &ObjectName,
    server: &AuthentikServer,
) -> Outcome<Vec<Rank>> {
    let environment: Environment = pass.need(&server.spec.environment.resolve(server)).await?;
    let (name, client_id) = (ObjectName::of(client), client.client_id());
    let wants_the_same = |other: &AuthentikClient| {
        let same_name = other.metadata.name == client.metadata.name || other.client_id() == client_id;
        let rank = same_name.then(|| ObjectName::rank(other))?;
        (rank.1 != name && other.spec.server.resolve(other) == *server_name && environment.admits(&rank.1.namespace))
            .then_some(rank)
    };
    let mut rivals = Vec::new();
    for rank in pass.scan(wants_the_same).await? {
        // A rival that is stalled cannot use the name, and must not keep it from others.
        let address = ApiKind::of::<AuthentikClient>().named(&rank.1);
        let live = pass.read(&address).await?;
        rivals
            .extend(live.filter(|live| !readiness(&address, live).is_err_and(|halt| halt.is_stalled())).map(|_| rank));
    }
    Ok(rivals)
}

/// The server's API and its public URL.
async fn server_api(server: &AuthentikServer, pass: &Pass) -> Outcome<(Api, String)> {
    let secret = Values::from(pass.need::<Secret>(&server.server_name()).await?);
    Ok((Api::new(secret.required("host")?, secret.required("token")?), secret.required("url")?.into()))
}
