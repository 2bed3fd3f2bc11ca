//! PostgresDatabase: a database and a role for one app.

mod plan;
mod sql;
mod types;

use kube::ResourceExt;
pub use types::PostgresDatabase;
use types::{DeletionPolicy, Facts};

use self::{
    plan::{Step, Wanted},
    sql::Session,
};
use super::postgres_cluster::{self, PostgresCluster};
use crate::{
    frame::{Halt, Kind, Outcome, Pass, crd::Naming},
    postgres::Login,
    secret,
    types::{ObjectName, names::digest},
};

const SECRET_SUFFIX: &str = "postgres-database";

impl Kind for PostgresDatabase {
    type Facts = Facts;
    const NAMING: Naming = Naming::Object(253 - 1 - SECRET_SUFFIX.len());

    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let object = ObjectName::of(self);
        let name = plan::identifier(&object);
        facts.database = Some(name.clone());
        let Some(cluster) = self.cluster(pass).await? else {
            let [first, second] = self.cluster_names();
            return Err(Halt::waiting("NotFound", format!("neither PostgresCluster {first} nor {second} exists")));
        };
        pass.belongs_to(cluster.spec.environment.resolve(&cluster));
        pass.need_ready::<PostgresCluster>(&ObjectName::of(&cluster)).await?;
        let server = cluster.server(pass).await.map_err(Halt::for_dependent)?;
        let secret_name = object.with_suffix(SECRET_SUFFIX);
        // Only the password comes from the Secret. The app can edit it, so it must not choose the names.
        let password = pass.own_secret(&secret_name).await?.kept_or_new("password")?;
        let app = Login { user: name.clone(), password, database: name.clone() };

        let session = Session::open(&server, &name).await?;
        let observed = session.observe().await?;
        let adoptable = cluster.annotations().get(plan::ADOPT).map_or("", String::as_str);
        let wanted = Wanted {
            object: &object,
            known_id: facts.database_id.as_deref(),
            acknowledged: self.annotations().get(plan::RECREATE).map(|id| id.trim()),
            may_adopt: adoptable.split(',').any(|listed| listed.trim() == object.to_string()),
            // The letter keeps YAML from reading the id as a number.
            fresh_id: &format!("db-{}", digest(secret::token())),
        };
        let plan = plan::provision(&wanted, &observed)?;
        for step in &plan.steps {
            tracing::info!(%object, ?step, "changing the server");
            session.run(step).await?;
        }
        facts.database_id = Some(plan.id);
        let connection = session.ensure_login(&app, observed.role.is_none()).await?;
        // The Secret comes last, so a pod that waits for it finds a database that works.
        let extensions = async {
            self.check_extensions(&cluster.allowed_extensions())?;
            session.install(&connection, &self.spec.extensions).await
        };
        let extensions = extensions.await;
        pass.apply(&plan::secret(&secret_name, &server, &app)).await?;
        extensions
    }

    fn needs_clean_up(&self) -> bool {
        self.spec.deletion_policy == DeletionPolicy::Delete
    }

    async fn clean_up(&self, pass: &Pass, _: &Facts) -> Outcome {
        let object = ObjectName::of(self);
        let name = plan::identifier(&object);
        let Some(cluster) = self.cluster(pass).await? else {
            pass.announce("Kept", format!("Database {name} was not dropped: its server no longer exists"), true).await;
            return Ok(());
        };
        let server = cluster.server(pass).await.map_err(|halt| {
            let cure = "set deletionPolicy to Retain to delete this object without dropping it";
            Halt::waiting(halt.reason, format!("cannot drop database {name} ({cure}): {}", halt.message))
        })?;
        let session = Session::open(&server, &name).await?;
        let observed = session.observe().await?;
        let steps = plan::removal(&object, &observed);
        if observed.database.is_some() && !steps.contains(&Step::DropDatabase) {
            pass.announce("Kept", format!("Database {name} was not dropped: the operator did not make it"), true).await;
        }
        for step in &steps {
            tracing::info!(%object, ?step, "changing the server");
            session.run(step).await?;
        }
        Ok(())
    }
}

impl PostgresDatabase {
    /// What `spec.cluster` can mean, in order.
    fn cluster_names(&self) -> [ObjectName; 2] {
        let name = self.spec.cluster.resolve(self);
        [name.with_suffix(postgres_cluster::SUFFIX), name]
    }

    async fn cluster(&self, pass: &Pass) -> Outcome<Option<PostgresCluster>> {
        for name in self.cluster_names() {
            if let Some(cluster) = pass.get(&name).await? {
                return Ok(Some(cluster));
            }
        }
        Ok(None)
    }

    fn check_extensions(&self, allowed: &[String]) -> Outcome {
        match self.spec.extensions.iter().find(|extension| !allowed.contains(&extension.0)) {
            Some(extension) => Err(Halt::stalled(
                "ExtensionNotAllowed",
                format!("extension {extension} is not among the server's allowedExtensions: {}", allowed.join(", ")),
            )),
            None => Ok(()),
        }
    }
}
