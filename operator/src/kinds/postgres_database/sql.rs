//! The statements behind observations and steps.

use homelab_api::kinds::{postgres_cluster::Extension, postgres_database::Mark};
use postgres_protocol::{
    escape::{escape_identifier, escape_literal},
    password::scram_sha_256,
};
use tokio_postgres::{Client, Row, error::SqlState};

use super::plan::{Database, Observed, Role, Step};
use crate::{
    clients::postgres::{Login, Server},
    runtime::Outcome,
};

/// The administrator's connection, for the role and the database with one name.
pub struct Session<'a> {
    server: &'a Server,
    admin: Client,
    name: &'a str,
    quoted: String,
}

impl<'a> Session<'a> {
    pub async fn open(server: &'a Server, name: &'a str) -> Outcome<Self> {
        Ok(Self { server, admin: server.connect(&server.admin).await?, name, quoted: escape_identifier(name) })
    }

    pub async fn observe(&self) -> Outcome<Observed> {
        let mark = |row: &Row| -> Outcome<Option<Mark>> {
            Ok(row.try_get::<_, Option<&str>>("comment")?.and_then(|text| serde_json::from_str(text).ok()))
        };
        let mut observed = Observed::default();
        let role =
            "SELECT shobj_description(oid, 'pg_authid') AS comment, rolcanlogin FROM pg_roles WHERE rolname = $1";
        if let Some(row) = self.admin.query_opt(role, &[&self.name]).await? {
            observed.role = Some(Role { mark: mark(&row)?, can_login: row.try_get("rolcanlogin")? });
        }
        let database = "SELECT (pg_control_system()).system_identifier || '/' || oid AS identity, \
                        shobj_description(oid, 'pg_database') AS comment, datallowconn, \
                        pg_get_userbyid(datdba) = datname AS owned, \
                        has_database_privilege('public', oid, 'CONNECT') AS open \
                        FROM pg_database WHERE datname = $1";
        if let Some(row) = self.admin.query_opt(database, &[&self.name]).await? {
            observed.database = Some(Database {
                identity: row.try_get("identity")?,
                mark: mark(&row)?,
                owned_by_role: row.try_get("owned")?,
                allows_connections: row.try_get("datallowconn")?,
                open_to_public: row.try_get("open")?,
            });
        }
        Ok(observed)
    }

    pub async fn run(&self, steps: &[Step]) -> Outcome {
        for step in steps {
            tracing::info!(database = self.name, ?step, "changing the server");
            self.take(step).await?;
        }
        Ok(())
    }

    /// Takes one step. Statements that are sent together run as one transaction.
    async fn take(&self, step: &Step) -> Outcome {
        let name = &self.quoted;
        let comment = |on: &str, mark: &Mark| {
            format!("COMMENT ON {on} {name} IS {}", escape_literal(&serde_json::json!(mark).to_string()))
        };
        let shut_out = format!("REVOKE ALL ON DATABASE {name} FROM PUBLIC");
        let sql = match step {
            Step::CreateRole(mark) => {
                // An administrator who is no superuser must be a member of the role to make a database for it.
                let superuser: bool =
                    self.admin.query_one("SELECT current_setting('is_superuser')::bool", &[]).await?.try_get(0)?;
                let join = if superuser { String::new() } else { format!("GRANT {name} TO CURRENT_USER") };
                format!("CREATE ROLE {name} LOGIN; {}; {join}", comment("ROLE", mark))
            }
            Step::MarkRole(mark) => comment("ROLE", mark),
            Step::AllowLogin => format!("ALTER ROLE {name} LOGIN"),
            // Copying template1 fails whenever anyone is connected to it.
            Step::CreateDatabase => {
                format!("CREATE DATABASE {name} OWNER {name} TEMPLATE template0 ALLOW_CONNECTIONS false")
            }
            Step::OpenDatabase(mark) => {
                let mark =
                    Mark { made: self.observe().await?.database.map(|database| database.identity), ..mark.clone() };
                let (role, database) = (comment("ROLE", &mark), comment("DATABASE", &mark));
                format!("{shut_out}; {role}; {database}; ALTER DATABASE {name} ALLOW_CONNECTIONS true")
            }
            Step::GiveToRole => {
                let inside = self.server.connect_to(self.name).await?;
                let (role, objects) = (escape_literal(self.name), include_str!("give_to_role.sql"));
                let sql = format!("SET homelab.role = {role}; {objects}; ALTER DATABASE {name} OWNER TO {name}");
                return Ok(inside.batch_execute(&sql).await?);
            }
            Step::ShutOutOthers => shut_out,
            Step::DropDatabase => {
                // The app can make its database a template, which cannot be dropped.
                if self
                    .admin
                    .query_opt("SELECT FROM pg_database WHERE datname = $1 AND datistemplate", &[&self.name])
                    .await?
                    .is_some()
                {
                    self.admin.batch_execute(&format!("ALTER DATABASE {name} IS_TEMPLATE false")).await?;
                }
                format!("DROP DATABASE {name} WITH (FORCE)")
            }
            Step::DropRole => format!("DROP ROLE {name}"),
        };
        match self.admin.batch_execute(&sql).await {
            // The role has objects in another database, which are not ours to drop.
            Err(error) if *step == Step::DropRole && error.code() == Some(&SqlState::DEPENDENT_OBJECTS_STILL_EXIST) => {
                Ok(())
            }
            outcome => Ok(outcome?),
        }
    }

    /// Logs in as the app, setting its password first only if that fails or the role is new.
    pub async fn ensure_login(&self, app: &Login, role_is_new: bool) -> Outcome<Client> {
        if !role_is_new {
            match self.server.connect(app).await {
                Err(error) if error.code() == Some(&SqlState::INVALID_PASSWORD) => {}
                outcome => return Ok(outcome?),
            }
        }
        // The password is hashed here, so that no log on the server can hold it.
        let verifier = escape_literal(&scram_sha_256(app.password.as_bytes()));
        self.admin
            .batch_execute(&format!("ALTER ROLE {} PASSWORD {verifier} VALID UNTIL 'infinity'", self.quoted))
            .await?;
        Ok(self.server.connect(app).await?)
    }

    /// Installs the missing extensions. It does not use CASCADE, which would install extensions that are not on the
    /// server's list.
    pub async fn install(&self, app: &Client, extensions: &[Extension]) -> Outcome {
        if extensions.is_empty() {
            return Ok(());
        }
        let rows = app.query("SELECT extname::text FROM pg_extension", &[]).await?;
        let installed = rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<&str>, _>>()?;
        for extension in extensions.iter().filter(|extension| !installed.contains(&&***extension)) {
            let sql =
                format!("SET search_path = public; CREATE EXTENSION IF NOT EXISTS {}", escape_identifier(extension));
            self.server.connect_to(self.name).await?.batch_execute(&sql).await?;
        }
        Ok(())
    }
}
