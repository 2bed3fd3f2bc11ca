//! PostgresCluster: one PostgreSQL server on a volume that is kept.

mod plan;
mod types;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::{ResourceExt, api::DynamicObject};
use postgres_protocol::escape::escape_identifier;
use types::Facts;
pub use types::{Extension, PostgresCluster, PostgresClusterSpec, ServerOptions};

use super::environment::Environment;
use crate::{
    frame::{Halt, Kind, Outcome, Pass, api, crd::Naming, lineage::Owner},
    postgres::{Login, Server},
    secret::Values,
    types::ObjectName,
};

/// What an Environment's cluster is called after the Environment's name.
pub const SUFFIX: &str = "postgres-cluster";
const PORT: u16 = 5432;
const ADMIN_DATABASE: &str = "postgres";

impl Kind for PostgresCluster {
    type Facts = Facts;
    /// A StatefulSet with a longer name gets no pod.
    const NAMING: Naming = Naming::Service(52);

    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let name = ObjectName::of(self);
        let environment = self.spec.environment.resolve(self);
        let class = self.storage_class(pass, &pass.need(&environment).await?).await?;
        pass.belongs_to(environment);
        let owner = pass.owner();

        let kept = pass.own_secret(&name).await?;
        let admin = Login {
            user: kept.text("username")?.unwrap_or("postgres").into(),
            password: kept.kept_or_new("password")?,
            database: ADMIN_DATABASE.into(),
        };
        let host = pass.settings().service_host(&name.namespace, &name.name);
        pass.apply(&plan::secret(&name, &host, &admin)).await?;
        let set = pass.apply(&plan::stateful_set(self, &owner, &class, &admin)).await?;
        for service in plan::services(&owner) {
            pass.apply(&service).await?;
        }
        self.label_claim(pass, &owner).await?;
        self.await_rollout(pass, &set).await?;

        let server = self.server(pass).await?;
        let client = server.connect(&server.admin).await?;
        facts.version = Some(client.query_one("SHOW server_version", &[]).await?.try_get(0)?);
        close_system_databases(&client).await
    }
}

impl PostgresCluster {
    /// How to reach the running server. The operator uses the pod's address, which needs neither the cluster's DNS
    /// nor its Service network.
    pub async fn server(&self, pass: &Pass) -> Outcome<Server> {
        let name = ObjectName::of(self);
        let secret = Values::from(pass.need::<Secret>(&name).await?);
        Ok(Server {
            host: pass.settings().service_host(&name.namespace, &name.name),
            port: PORT,
            address: plan::address_of(&pass.need(&self.pod()).await?)?,
            admin: Login {
                user: secret.required("username")?.into(),
                password: secret.required("password")?.into(),
                database: ADMIN_DATABASE.into(),
            },
        })
    }

    async fn storage_class(&self, pass: &Pass, environment: &Environment) -> Outcome<String> {
        if let Some(class) = &self.spec.server.storage.storage_class {
            return Ok(class.to_string());
        }
        // A class of this name that is not the Environment's could be one that deletes its data.
        let class = environment.storage_class();
        if !Owner::of(environment).made(&pass.require(&class).await?) {
            let message = format!("{class} does not belong to Environment {}", ObjectName::of(environment));
            return Err(Halt::waiting("NotReady", message));
        }
        Ok(class.object.name)
    }

    /// The claim gets labels but no owner, so that nothing deletes it.
    async fn label_claim(&self, pass: &Pass, owner: &Owner) -> Outcome {
        let claim = api::of::<PersistentVolumeClaim>().named(&self.claim());
        match pass.read(&claim).await? {
            // A write while it binds makes the volume controller lose a race, and wait 15 s before its next try.
            Some(live) if live.data["status"]["phase"] == "Bound" => pass.label(&claim, &owner.labels()).await,
            _ => Ok(()),
        }
    }

    async fn await_rollout(&self, pass: &Pass, set: &DynamicObject) -> Outcome {
        let restarting =
            || Err(Halt::waiting("Restarting", format!("StatefulSet {} is rolling out", ObjectName::of(set))));
        let status = &set.data["status"];
        if status["observedGeneration"].as_i64() != set.metadata.generation {
            return restarting();
        }
        let pod: Pod = pass.need(&self.pod()).await?;
        if pod.labels().get("controller-revision-hash").map(String::as_str) == status["updateRevision"].as_str() {
            return Ok(());
        }
        // A StatefulSet never replaces a pod that is not ready, even when the new template is the cure.
        if plan::address_of(&pod).is_err() {
            pass.remove(&api::of::<Pod>().named(&self.pod())).await?;
        }
        restarting()
    }
}

/// Every role may connect to these until told otherwise.
async fn close_system_databases(client: &tokio_postgres::Client) -> Outcome {
    let open = "SELECT datname::text FROM pg_database \
                WHERE datname IN ('postgres', 'template1') AND has_database_privilege('public', oid, 'CONNECT')";
    for row in client.query(open, &[]).await? {
        client
            .batch_execute(&format!("REVOKE ALL ON DATABASE {} FROM PUBLIC", escape_identifier(row.try_get(0)?)))
            .await?;
    }
    Ok(())
}
