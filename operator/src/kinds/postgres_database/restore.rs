//! Filling a new or empty database from a dump.
//!
//! The Job runs where the dumps are, which is the namespace of the cluster that made them. The operator chooses
//! the folder and the Job logs in as the app, so an app gets its own namespace's dumps and no further rights.

use homelab_api::{
    ApiKind, ObjectName, Reason,
    kinds::{
        postgres_cluster::PostgresCluster,
        postgres_database::{PostgresDatabase, Restore, identifier},
    },
    values::names::digest,
};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Secret},
};
use kube::ResourceExt;
use serde_json::json;
use tokio_postgres::Client;

use super::home::Home;
use crate::{
    clients::postgres::{Login, Server, Tls},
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

/// A query for whether a database is empty. What extensions have installed does not count.
const IS_EMPTY: &str = "SELECT NOT EXISTS (SELECT FROM (\
      SELECT tableoid, oid FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'S', 'f') \
        AND relpersistence <> 't' AND oid >= 16384 \
      UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_proc WHERE oid >= 16384 \
      UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_largeobject_metadata\
    ) AS object WHERE NOT EXISTS (\
      SELECT FROM pg_catalog.pg_depend WHERE classid = object.tableoid AND objid = object.oid AND deptype IN ('e', 'i')))";
/// How long a failed Job stays. The restore is then tried again.
const KEPT_SECONDS: u32 = 24 * 3600;

pub struct Target<'a> {
    pub home: &'a Home,
    pub app: &'a Login,
    pub connection: &'a Client,
    pub database_id: &'a str,
}

/// Starts or follows the restore's Job, and succeeds once the dump is in. Pass the returned name to [`clear_away`]
/// after the success has been recorded.
pub async fn run(
    database: &PostgresDatabase,
    pass: &Pass,
    restore: &Restore,
    target: &Target<'_>,
) -> Outcome<ObjectName> {
    let object = ObjectName::of(database);
    let source =
        database.restore_source().ok_or_else(|| Halt::stalled(Reason::InvalidSpec, "restore needs a cluster"))?;
    let cluster = postgres_clusters::find(pass, &source).await?;
    environments::admitting(pass, &cluster.spec.environment.resolve(&cluster)).await?;
    let name = format!("restore-{}", digest(json!([object.to_string(), restore, target.database_id]).to_string()));
    let name = ObjectName::new(&ObjectName::of(&cluster).namespace, &name);
    let Some(job) = pass.get::<Job>(&name).await? else {
        if !is_empty(target.connection).await? {
            let cure = "remove restore, or restore into a new PostgresDatabase with restore.database";
            return Err(Halt::stalled(
                Reason::NotEmpty,
                format!("database {} is not empty; {cure}", target.app.database),
            ));
        }
        pass.need::<PersistentVolumeClaim>(&cluster.backup_claim()).await?;
        start(database, pass, &name, &cluster, restore, target).await?;
        return Err(running(&name));
    };
    match job::ending(pass.client(), &job).await?.map(|ending| ending.failure) {
        None => Err(running(&name)),
        Some(None) => Ok(name),
        Some(Some(why)) => Err(Halt::stalled(
            Reason::RestoreFailed,
            format!("{why}. Nothing was restored; to try again, change restore or delete Job {name}"),
        )),
    }
}

async fn start(
    database: &PostgresDatabase,
    pass: &Pass,
    name: &ObjectName,
    cluster: &PostgresCluster,
    restore: &Restore,
    Target { home, app, .. }: &Target<'_>,
) -> Outcome {
    let own = ObjectName::of(database);
    let dumped = ObjectName::new(&own.namespace, restore.database.as_deref().unwrap_or(&own.name));
    let mut variables = vec![
        ("PGHOST", home.server.host.clone()),
        ("PGPORT", home.server.port.to_string()),
        ("PGDATABASE", app.database.clone()),
        ("PGSSLMODE", if matches!(home.server.tls, Tls::Disable) { "disable" } else { "require" }.into()),
        ("FOLDER", identifier(&dumped)),
        ("IS_EMPTY", IS_EMPTY.into()),
    ];
    variables.extend(restore.dump.as_ref().map(|dump| ("DUMP", dump.to_string())));
    let script = Script {
        // A newer pg_restore reads an older dump, and not the reverse.
        image: home.image.as_deref().unwrap_or(cluster.image()),
        text: include_str!("restore.sh"),
        variables,
        login: &name.name,
        claim: &cluster.backup_claim().name,
        read_only: true,
    };
    let mut spec = job::spec(&pass.owner(), &script);
    spec["ttlSecondsAfterFinished"] = json!(KEPT_SECONDS);
    let login = secret::child(name, [("username", &app.user), ("password", &app.password)]).kept();
    pass.apply(&login).await?;
    let job = pass.apply(&Child::new(ApiKind::of::<Job>().named(name), json!({"spec": spec}))).await?;
    // The Job owns the Secret, so that the password is deleted with it even if the PostgresDatabase goes first.
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name.name, "uid": job.uid()});
    pass.merge(&login.address, json!({"metadata": {"ownerReferences": [owner]}})).await.map(drop)
}

/// The role's login while a restore is due. Until the dump is in, it has a password that only the Job knows. Otherwise
/// a running app would make its tables first, and then go on without its data.
pub async fn login(server: &Server, app: &Login) -> Outcome<Login> {
    let is_empty = is_empty(&server.connect_to(&app.database).await?).await?;
    let password = if is_empty {
        ["a", "b"].map(|half| digest([half, &app.password].concat())).concat()
    } else {
        app.password.clone()
    };
    Ok(Login { password, ..app.clone() })
}

async fn is_empty(database: &Client) -> Outcome<bool> {
    Ok(database.query_one(IS_EMPTY, &[]).await?.try_get(0)?)
}

pub async fn clear_away(pass: &Pass, name: &ObjectName) -> Outcome {
    pass.remove(&ApiKind::of::<Secret>().named(name)).await?;
    pass.remove(&ApiKind::of::<Job>().named(name)).await
}

fn running(job: &ObjectName) -> Halt {
    Halt::waiting(Reason::Restoring, format!("Job {job} is restoring the dump"))
}
