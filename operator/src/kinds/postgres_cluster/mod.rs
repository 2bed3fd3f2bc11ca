//! PostgresCluster: one PostgreSQL server on a volume that is kept.

mod backup;
mod plan;
mod types;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::{ResourceExt, api::DynamicObject};
pub use plan::TRUSTED_EXTENSIONS;
use postgres_protocol::escape::escape_identifier;
use serde_json::json;
use types::Facts;
pub use types::{Extension, PostgresCluster, PostgresClusterSpec, ServerOptions};

use super::{environment::Environment, postgres_database::PostgresDatabase};
use crate::{
    frame::{Halt, Kind, Outcome, Pass, api, crd::Naming, lineage::Owner},
    postgres::{Login, Server, Tls},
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
        let environment = Environment::join(pass, &self.spec.environment.resolve(self)).await?;
        let class = self.storage_class(pass, &environment).await?;
        let owner = pass.owner();

        let kept = pass.lasting_secret(&name).await?;
        let admin = Login {
            user: kept.values.text("username")?.unwrap_or("postgres").into(),
            password: kept.kept_or_new("password")?,
            database: ADMIN_DATABASE.into(),
        };
        kept.record([("username", &admin.user), ("password", &admin.password)], []).await?;
        let host = pass.settings().service_host(&name.namespace, &name.name);
        pass.apply(&plan::secret(&name, &host, &admin)).await?;
        let users = self.users(pass, &environment).await?;
        pass.apply(&plan::network_policy(self, &owner, &pass.settings().namespace, &users)).await?;
        self.keep_claim(pass, &class).await?;
        let set = pass.apply(&plan::stateful_set(self, &owner, &class, &admin)).await?;
        for service in plan::services(&owner) {
            pass.apply(&service).await?;
        }
        self.keep_backups(pass, &class, &mut facts.backup).await?;
        self.await_rollout(pass, &set).await?;

        let server = self.server(pass).await?;
        let client = server.connect(&server.admin).await?;
        facts.version = Some(client.query_one("SHOW server_version", &[]).await?.try_get(0)?);
        close_system_databases(&client).await
    }
}

/// The clusters that a ref to `name` can mean, in order.
pub fn meanings(name: &ObjectName) -> [ObjectName; 2] {
    [name.with_suffix(SUFFIX), name.clone()]
}

impl PostgresCluster {
    /// The cluster that a ref means. If there is none, the reason is `NotFound`.
    pub async fn find(pass: &Pass, name: &ObjectName) -> Outcome<Self> {
        let [first, second] = meanings(name);
        for name in [&first, &second] {
            if let Some(cluster) = pass.get(name).await? {
                return Ok(cluster);
            }
        }
        Err(Halt::waiting("NotFound", format!("neither PostgresCluster {first} nor {second} exists")))
    }

    /// The server, for an object that depends on it.
    pub async fn open(&self, pass: &Pass) -> Outcome<Server> {
        pass.need_ready::<Self>(&ObjectName::of(self)).await?;
        self.server(pass).await.map_err(Halt::for_dependent)
    }

    /// How to reach the running server. The operator uses the pod's address, which needs neither the cluster's DNS
    /// nor its Service network.
    async fn server(&self, pass: &Pass) -> Outcome<Server> {
        let name = ObjectName::of(self);
        let secret = Values::from(pass.need::<Secret>(&name).await?);
        Ok(Server {
            host: pass.settings().service_host(&name.namespace, &name.name),
            port: PORT,
            tls: Tls::Disable,
            address: plan::address_of(&pass.need(&self.pod()).await?)?,
            admin: Login {
                user: secret.required("username")?.into(),
                password: secret.required("password")?.into(),
                database: ADMIN_DATABASE.into(),
            },
        })
    }

    /// The namespaces that have a database here, and may, and those in which the Jobs run that restore one.
    async fn users(&self, pass: &Pass, environment: &Environment) -> Outcome<Vec<String>> {
        pass.follow_all::<PostgresDatabase>();
        let name = ObjectName::of(self);
        // A ref to this name means that other cluster first, if it exists.
        let shadowed = pass.get::<Self>(&name.with_suffix(SUFFIX)).await?.is_some();
        let clusters = pass.scan(|cluster: &Self| Some(ObjectName::of(cluster))).await?;
        let users = pass.scan(|database: &PostgresDatabase| {
            let [first, second] = meanings(&database.spec.cluster.as_ref()?.resolve(database));
            let here = first == name || (second == name && !shadowed);
            let namespace = database.namespace().filter(|namespace| here && environment.admits(namespace))?;
            let source = database.restore_source().filter(|it| meanings(it).iter().any(|it| clusters.contains(it)));
            Some([Some(namespace), source.map(|source| source.namespace)])
        });
        Ok(users.await?.into_iter().flatten().flatten().collect())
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

    /// The StatefulSet makes the claim and never changes it. It gets no owner, so that nothing deletes it.
    async fn keep_claim(&self, pass: &Pass, class: &str) -> Outcome {
        let address = api::of::<PersistentVolumeClaim>().named(&self.claim());
        let Some(live) = pass.read(&address).await? else { return Ok(()) };
        if let Some(other) = live.data["spec"]["storageClassName"].as_str().filter(|other| *other != class) {
            let message = format!("{address} is of class {other}, so the data would stay behind if it became {class}");
            return Err(Halt::stalled("StorageClassChanged", message));
        }
        // A write while it binds makes the volume controller lose a race, and wait 15 s before its next try.
        if live.data["status"]["phase"] != "Bound" {
            return Ok(());
        }
        let size = &self.spec.server.storage.size;
        if live.data["spec"]["resources"]["requests"]["storage"].as_str().is_some_and(|current| size.exceeds(current)) {
            pass.merge(&address, json!({"spec": {"resources": {"requests": {"storage": size}}}})).await?;
        }
        pass.label(&address, &pass.owner().labels()).await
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
            let is_the_sets = |pod: &DynamicObject| {
                pod.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
            };
            pass.remove_if(&api::of::<Pod>().named(&self.pod()), is_the_sets).await?;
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
