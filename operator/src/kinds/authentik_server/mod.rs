//! AuthentikServer: single sign-on, installed through Flux.

mod database;
mod plan;
mod types;

pub use database::INHERIT;
use k8s_openapi::api::core::v1::Secret;
use types::Facts;
pub use types::{AuthentikServer, AuthentikServerSpec, Release};

use super::{
    bootstrap,
    environment::Environment,
    postgres_database,
    redis_server::{self, RedisServer},
};
use crate::{
    authentik::Api,
    frame::{Halt, Kind, Lasting, Outcome, Pass, Progress, api, crd::Naming, readiness},
    secret::{self, Values},
    third_party::HELM_RELEASE,
    types::ObjectName,
};

/// These two are on the init Secret, which outlives the object as the database does.
const VERSION: &str = "homelab.mortenolsen.pro/version";
const DEPLOYED: &str = "homelab.mortenolsen.pro/deployed-version";
const PASSWORD: &str = "AUTHENTIK_BOOTSTRAP_PASSWORD";
const SECRET_KEY: &str = "AUTHENTIK_SECRET_KEY";
const TOKEN: &str = "AUTHENTIK_BOOTSTRAP_TOKEN";
const EMAIL: &str = "AUTHENTIK_BOOTSTRAP_EMAIL";

type Variables = Vec<(&'static str, String)>;

impl Kind for AuthentikServer {
    type Facts = Facts;
    /// The longest name of a Helm release.
    const NAMING: Naming = Naming::Service(53);

    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let environment = Environment::join(pass, &self.spec.environment.resolve(self)).await?;
        let url = facts.url.insert(format!("https://{}", environment.host(&self.spec.subdomain))).clone();
        let server_name = self.server_name();
        let host = pass.settings().service_host(&server_name.namespace, &server_name.name);

        let lasting = pass.lasting_secret(&self.init_name()).await?;
        let kept = &lasting.values;
        let live = pass.read(&HELM_RELEASE.named(&ObjectName::of(self))).await?;
        let deployed = live.as_ref().and_then(plan::deployed).or(kept.annotation(DEPLOYED));
        let remembered =
            kept.annotation(VERSION).or(facts.version.as_deref()).or(live.as_ref().and_then(bootstrap::chart_version));
        let version = plan::version(self.spec.release.version.as_deref(), remembered, deployed)?.to_owned();
        let (token, init) = self.credentials(pass, &lasting, &environment).await?;
        if remembered.is_none() && self.spec.release.version.is_none() && self.has_run(pass).await? {
            return Err(Halt::stalled(
                "KeysLost",
                "the database was kept, but Authentik's version, token and secret key were not. Import a keyring that \
                 has them. Or set version to the one that last ran, and then give it a new token",
            ));
        }
        let notes = [(VERSION, version.as_str())].into_iter().chain(deployed.map(|deployed| (DEPLOYED, deployed)));
        lasting.record(init.clone(), notes.clone()).await?;
        let init_secret = secret::child(&self.init_name(), init.clone()).kept();
        pass.apply(&notes.fold(init_secret, |secret, (key, note)| secret.annotated(key, note))).await?;
        facts.version = Some(version.clone());
        pass.apply(&secret::child(&server_name, [("url", &url), ("host", &host), ("token", &token)])).await?;

        let mut progress = Progress::default();
        if progress.note(self.install(pass, &version, &url, init).await).is_some() {
            let api = Api::new(&host, &token);
            if progress.note(api.check().await).is_some() {
                progress.note(api.keep_base_url(self.base_url(&url)).await);
            }
        }
        progress.note(pass.apply_and_await(&plan::route(self, &host)).await);
        progress.finish()
    }
}

impl AuthentikServer {
    /// The server's API and its public URL.
    pub async fn api(&self, pass: &Pass) -> Outcome<(Api, String)> {
        let secret = Values::from(pass.need::<Secret>(&self.server_name()).await?);
        Ok((Api::new(secret.required("host")?, secret.required("token")?), secret.required("url")?.into()))
    }

    /// The token, and all of the init Secret. Authentik has built on these since its first start, so one that is
    /// missing there comes from its copy in the env Secret rather than being made anew.
    async fn credentials(
        &self,
        pass: &Pass,
        init: &Lasting<'_>,
        environment: &Environment,
    ) -> Outcome<(String, Variables)> {
        let copy = pass.own_secret(&self.env_name()).await?;
        let kept = |key| Ok::<_, Halt>(init.values.text(key)?.or(copy.text(key)?).map(String::from));
        let token = kept(TOKEN)?.map_or_else(|| init.generate(), Ok)?;
        let email = self.spec.release.admin_email.as_ref().map(ToString::to_string).or(kept(EMAIL)?);
        let variables = vec![
            (TOKEN, token.clone()),
            (EMAIL, email.unwrap_or(format!("admin@{}", environment.spec.domain))),
            (PASSWORD, kept(PASSWORD)?.map_or_else(|| init.generate(), Ok)?),
            (SECRET_KEY, kept(SECRET_KEY)?.map_or_else(|| init.generate().map(|half| half + &secret::token()), Ok)?),
        ];
        Ok((token, variables))
    }

    async fn install(&self, pass: &Pass, version: &str, url: &str, init: Variables) -> Outcome {
        self.keep_database(pass).await?;
        let database = ObjectName::of(self).with_suffix(postgres_database::SECRET_SUFFIX);
        let database = Values::from(pass.need::<Secret>(&database).await?);
        let mut variables = vec![
            ("AUTHENTIK_POSTGRESQL__HOST", database.required("host")?.into()),
            ("AUTHENTIK_POSTGRESQL__PORT", database.required("port")?.into()),
            ("AUTHENTIK_POSTGRESQL__NAME", database.required("database")?.into()),
            ("AUTHENTIK_POSTGRESQL__USER", database.required("user")?.into()),
            ("AUTHENTIK_POSTGRESQL__PASSWORD", database.required("password")?.into()),
        ];
        if plan::needs_redis(version) {
            variables.extend(self.redis(pass, version).await?);
        }
        pass.apply(&secret::child(&self.env_name(), init.into_iter().chain(variables))).await?;

        let mut contents = Vec::new();
        for name in self.secrets_read() {
            contents.push(
                pass.read(&api::of::<Secret>().named(&name))
                    .await?
                    .map(|secret| secret.data["data"].to_string())
                    .unwrap_or_default(),
            );
        }
        let release =
            plan::release(self, &pass.owner(), version, url, &contents.iter().map(String::as_str).collect::<Vec<_>>())?;
        let live = pass.apply(&release).await?;
        pass.require(&bootstrap::Repository::Authentik.address()).await?;
        readiness(&release.address, &live)
    }

    async fn redis(&self, pass: &Pass, version: &str) -> Outcome<Variables> {
        let Some(name) = self.spec.redis_server.as_ref().map(|reference| reference.resolve(self)) else {
            return Err(Halt::stalled("InvalidSpec", format!("Authentik {version} needs a redisServer")));
        };
        let (redis, namespace) = (pass.need::<RedisServer>(&name).await?, ObjectName::of(self).namespace);
        if !redis.namespaces().contains(namespace.as_str()) {
            return Err(Halt::stalled(
                "NotAllowed",
                format!("RedisServer {name} does not list {namespace} in its allowedNamespaces"),
            ));
        }
        pass.need_ready::<RedisServer>(&name).await?;
        let mut variables = vec![
            ("AUTHENTIK_REDIS__HOST", pass.settings().service_host(&name.namespace, &name.name)),
            ("AUTHENTIK_REDIS__PORT", redis_server::PORT.to_string()),
        ];
        if redis.spec.auth {
            let secret = Values::from(pass.need::<Secret>(&redis.part_name()).await?);
            variables.push(("AUTHENTIK_REDIS__PASSWORD", secret.required("password")?.into()));
        }
        Ok(variables)
    }
}
