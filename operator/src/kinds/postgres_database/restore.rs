//! Filling a new or empty database from a dump.
//!
//! One Job finds the dump, and a second restores it into a draft, which then takes the database's place. They run where
//! the dumps are, which is the namespace of the cluster that made them. The operator chooses the folder and the Job
//! logs in as the app, so an app gets its own namespace's dumps and no further rights.

use homelab_api::{
    ApiKind, ObjectName, Reason,
    kinds::postgres_database::{Lineage, Mark, PostgresDatabase, Restore, identifier},
    values::names::digest,
};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use serde_json::json;
use tokio_postgres::error::SqlState;

use super::{
    draft,
    dumps::{self, Search},
    extensions,
    home::Home,
    plan::{self, Observed, Step},
    sql::Session,
};
use crate::{
    clients::postgres::{Login, Tls},
    kinds::{
        Pass,
        shared::{
            environments,
            job::{self, Script},
            postgres_clusters,
        },
    },
    runtime::{Child, Halt, Outcome, secret},
};

/// How long a failed Job stays. The restore is then tried again.
const KEPT_SECONDS: u32 = 24 * 3600;
/// The annotation on the Job that has the identity of the draft which it fills.
const DRAFT: &str = "homelab.mortenolsen.pro/draft";
/// The annotation on the Job that has the name of its dump.
const DUMP: &str = "homelab.mortenolsen.pro/dump";
/// How a server refuses a login to a draft that does not exist, or that an earlier pass did not finish making.
const NO_DRAFT: [SqlState; 2] = [SqlState::INVALID_CATALOG_NAME, SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE];

/// A restore that is due. The server has no database for the app, or an empty one.
pub struct Restoring<'a> {
    pub database: &'a PostgresDatabase,
    pub restore: &'a Restore,
    pub pass: &'a Pass,
    pub home: &'a Home,
    pub session: &'a Session<'a>,
    pub observed: &'a Observed,
}

impl Restoring<'_> {
    /// Starts or follows the restore. Once the app's database is the restored one, it returns that one's lineage, which
    /// is `next` with its dump.
    pub async fn run(&self, app: &Login, next: Lineage) -> Outcome<Lineage> {
        let Self { database, restore, pass, home, session, observed } = *self;
        let object = ObjectName::of(database);
        let (steps, mark) = plan::prepare_restore(&object, observed, &next);
        session.run(&steps).await?;
        // Until the dump is in, the role has a password that only the Job knows. Otherwise a running app could make its
        // tables in the empty database, and then go on without its data.
        let password = ["a", "b"].map(|half| digest([half, &app.password].concat())).concat();
        let login = Login { password, user: app.user.clone(), database: session.draft.clone() };
        session.ensure_login(&login, observed.role.is_none(), &NO_DRAFT).await?;
        extensions::check(session, &database.spec.extensions, &home.allowed_extensions).await?;

        let source =
            database.restore_source().ok_or_else(|| Halt::stalled(Reason::InvalidSpec, "restore needs a cluster"))?;
        let cluster = postgres_clusters::find(pass, &source).await?;
        environments::admitting(pass, &cluster.spec.environment.resolve(&cluster)).await?;
        let dumped = ObjectName::new(&object.namespace, restore.database.as_deref().unwrap_or(&object.name));
        let purpose = json!([pass.owner().uid, restore, next.replaces, home.server.host, database.spec.extensions]);
        let search = Search {
            cluster: &cluster,
            // A newer pg_restore reads an older dump, and not the reverse.
            image: home.cluster.as_deref().unwrap_or(&cluster).image(),
            folder: &identifier(&dumped),
            prefix: restore.dump.as_deref().unwrap_or_default(),
            purpose: &digest(purpose.to_string()),
        };
        let name = ObjectName::new(&ObjectName::of(&cluster).namespace, &format!("restore-{}", search.purpose));
        let Some(job) = pass.get::<Job>(&name).await? else {
            self.start(&name, &search, &login).await?;
            return Err(running(&name));
        };

        let left_out = match job::conclude(pass, &job).await? {
            Some(Err(why)) => {
                self.drop_draft().await?;
                return Err(failed(&why, &name));
            }
            // The server has lost the draft, so the restore begins again.
            _ if observed.draft.is_none() || job.annotations().get(DRAFT) != observed.draft.as_ref() => {
                pass.remove(&ApiKind::of::<Job>().named(&name)).await?;
                return Err(running(&name));
            }
            None => return Err(running(&name)),
            Some(Ok(left_out)) => left_out,
        };
        let dump = job.annotations().get(DUMP).map(String::as_str).unwrap_or_default();
        let restored_from = Some(format!("{}/{}/{dump}", ObjectName::of(&cluster), search.folder));
        let mark = Mark { lineage: Lineage { restored_from, ..next }, made: observed.draft.clone(), ..mark };
        if observed.database.as_ref().is_some_and(|it| it.allows_connections) {
            // A session that the app had before its password changed could still be writing.
            session.run(&[Step::ForbidLogin]).await?;
            if !session.is_empty().await? {
                // The next pass lets the app in again.
                return Err(Halt::failed(Reason::NotEmpty, not_empty(session.name).message()));
            }
        }
        let aside = draft::promote(session, observed, &mark).await?;
        let aside = aside.map(|aside| format!(". The empty database that had its name is now {aside}"));
        let note = format!("Database {} was restored from dump {dump}{}", session.name, aside.unwrap_or_default());
        pass.announce(Reason::Restored, note, false).await;
        self.warn_of(left_out.lines()).await;
        Ok(mark.lineage)
    }

    async fn start(&self, name: &ObjectName, search: &Search<'_>, login: &Login) -> Outcome {
        let Self { database, pass, home, session, .. } = *self;
        self.drop_draft().await?;
        let (reader, found) = search.run(pass).await?;
        let found = found.map_err(|why| failed(&why, &reader))?;
        let Some(dump) = found.dumps.first() else {
            let why = format!("there is no dump {}/{}*.dump that holds a table", search.folder, search.prefix);
            return Err(failed(&why, &reader));
        };
        let left_out = draft::create(session, &found, &database.spec.extensions).await?;
        self.warn_of(left_out.as_deref()).await;
        let draft = session.observe().await?.draft.unwrap_or_default();

        let script = Script {
            image: search.image,
            text: include_str!("restore.sh"),
            variables: vec![
                ("PGHOST", home.server.host.clone()),
                ("PGPORT", home.server.port.to_string()),
                ("PGDATABASE", login.database.clone()),
                ("PGSSLMODE", if matches!(home.server.tls, Tls::Disable) { "disable" } else { "require" }.into()),
                ("FOLDER", search.folder.into()),
                ("DUMP", dump.name.clone()),
                ("RESTORE_NAMED", include_str!("restore_named.sql").into()),
            ],
            login: Some(&name.name),
            claim: &search.cluster.backup_claim().name,
            read_only: true,
        };
        let mut spec = job::spec(&pass.owner(), &script);
        spec["ttlSecondsAfterFinished"] = json!(KEPT_SECONDS);
        let login = secret::child(name, [("username", &login.user), ("password", &login.password)]).kept();
        pass.apply(&login).await?;
        let job = Child::new(ApiKind::of::<Job>().named(name), json!({"spec": spec}));
        let job = pass.apply(&job.annotated(DRAFT, &draft).annotated(DUMP, &dump.name)).await?;
        // The Job owns the Secret, so that the password is deleted with it even if the PostgresDatabase goes first.
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name.name, "uid": job.uid()});
        pass.merge(&login.address, json!({"metadata": {"ownerReferences": [owner]}})).await?;
        dumps::clear_away(pass, Some(name)).await
    }

    async fn drop_draft(&self) -> Outcome {
        self.session.run(self.observed.draft.as_ref().map(|_| Step::DropDraft).as_slice()).await
    }

    /// Tells of the settings and privileges that the app's role could not restore, or that the server does not have.
    async fn warn_of(&self, left_out: impl IntoIterator<Item = &str>) {
        for what in left_out {
            self.pass.announce(Reason::RestoredInPart, format!("The restore left out {what}"), true).await;
        }
    }
}

pub fn not_empty(database: &str) -> Halt {
    let cure = "remove restore, or restore into a new PostgresDatabase with restore.database";
    Halt::stalled(Reason::NotEmpty, format!("database {database} is not empty; {cure}"))
}

fn failed(why: &str, job: &ObjectName) -> Halt {
    let message = format!("{why}. Nothing was restored; to try again, change restore or delete Job {job}");
    Halt::stalled(Reason::RestoreFailed, message)
}

fn running(job: &ObjectName) -> Halt {
    Halt::waiting(Reason::Restoring, format!("Job {job} is restoring the dump"))
}
