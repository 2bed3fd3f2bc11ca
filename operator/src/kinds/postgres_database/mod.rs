//! PostgresDatabase: a database and a role for one app.

mod home;
mod plan;
mod restore;
mod sql;

use homelab_api::{
    ObjectName, Reason,
    kinds::postgres_database::{DeletionPolicy, Facts, PostgresDatabase, Restore, SECRET_SUFFIX, identifier},
    values::names::digest,
};
use kube::ResourceExt;

use self::{
    home::Source,
    plan::{Step, Wanted},
    restore::Target,
    sql::Session,
};
use super::{Pass, Platform};
use crate::{
    clients::postgres::Login,
    runtime::{Halt, Outcome, Reconcile, secret},
};

impl Reconcile<Platform> for PostgresDatabase {
    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let object = ObjectName::of(self);
        let name = identifier(&object);
        facts.database = Some(name.clone());
        let home = home::source(self, pass).await?.open(pass, &object).await?;
        let secret_name = object.with_suffix(SECRET_SUFFIX);
        // Only the password comes from the Secret. The app can edit it, so it must not choose the names.
        let password = pass.durable_password(&secret_name).await?;
        let app = Login { user: name.clone(), password, database: name.clone() };

        let session = Session::open(&home.server, &name).await?;
        let observed = session.observe().await?;
        let (known, restore_id) = (facts.clone(), self.spec.restore.as_ref().map(Restore::id));
        let wanted = Wanted {
            object: &object,
            known_id: known.database_id.as_deref(),
            acknowledged: self.annotations().get(plan::RECREATE).map(|id| id.trim()),
            may_adopt: home.may_adopt,
            // The letters keep YAML from reading the id as a number.
            fresh_id: &format!("db-{}", digest(secret::token())),
            restore: restore_id.as_deref(),
            restored: known.restored.as_deref(),
        };
        let plan = plan::provision(&wanted, &observed)?;
        session.run(&plan.steps).await?;
        (facts.database_id, facts.restored) = (Some(plan.id.clone()), plan.restored);
        let restore = self.spec.restore.as_ref().filter(|_| facts.restored != restore_id);
        let login = if restore.is_some() { restore::login(&home.server, &app).await? } else { app.clone() };
        let connection = session.ensure_login(&login, observed.role.is_none()).await?;
        let extensions = match check_extensions(self, &home.allowed_extensions) {
            Ok(()) => session.install(&connection, &self.spec.extensions).await,
            refused => refused,
        };
        let mut outcome = extensions;
        if let Some(restore) = restore {
            outcome?;
            let target = Target { home: &home, app: &login, connection: &connection, database_id: &plan.id };
            outcome = match restore::run(self, pass, restore, &target).await {
                // The restore must not run, but the app still gets its Secret.
                Err(halt) if halt.reason == Reason::NotEmpty => Err(halt),
                job => {
                    let (job, wanted) = (job?, Wanted { restored: wanted.restore, ..wanted });
                    session.run(&plan::provision(&wanted, &session.observe().await?)?.steps).await?;
                    facts.restored = restore_id.clone();
                    session.ensure_login(&app, false).await?;
                    pass.announce(Reason::Restored, format!("Database {name} was restored"), false).await;
                    restore::clear_away(pass, &job).await
                }
            };
        }
        // The Secret comes last, so a pod that waits for it finds a database that works.
        pass.apply(&plan::secret(&secret_name, &home.server, &app, home.ca.as_deref())).await?;
        outcome
    }

    fn needs_clean_up(&self) -> bool {
        self.spec.deletion_policy == DeletionPolicy::Delete
    }

    async fn clean_up(&self, pass: &Pass, _: &Facts) -> Outcome {
        let object = ObjectName::of(self);
        let name = identifier(&object);
        let keep = async |why: &str| {
            pass.announce(Reason::Kept, format!("Database {name} was not dropped: {why}"), true).await;
            Ok(())
        };
        let home = match home::source(self, pass).await? {
            Source::Missing(why) => return keep(&why).await,
            source => source.open(pass, &object).await,
        };
        let cure = "set deletionPolicy to Retain to delete this object without dropping it";
        let stuck = |halt: Halt| {
            Halt::new(halt.severity, halt.reason, format!("cannot drop database {name} ({cure}): {}", halt.message()))
        };
        let home = match home {
            Err(halt) if halt.reason == Reason::NotAllowed => return keep(&halt.message()).await,
            home => home.map_err(stuck)?,
        };
        let session = Session::open(&home.server, &name).await.map_err(stuck)?;
        let observed = session.observe().await?;
        let steps = plan::removal(&object, &observed);
        if observed.database.is_some() && !steps.contains(&Step::DropDatabase) {
            return keep("the operator did not make it").await;
        }
        session.run(&steps).await
    }
}

fn check_extensions(database: &PostgresDatabase, allowed: &[String]) -> Outcome {
    match database.spec.extensions.iter().find(|extension| !allowed.contains(&extension.0)) {
        Some(extension) => Err(Halt::stalled(
            Reason::ExtensionNotAllowed,
            format!("extension {extension} is not among those that the server allows: {}", allowed.join(", ")),
        )),
        None => Ok(()),
    }
}
