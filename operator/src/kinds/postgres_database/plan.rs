//! Plans the steps that give an app its database, from what the server has now.
//!
//! The proof of ownership is a comment on the role and on the database, so it outlives the cluster. Both carry it
//! because either can be lost: an app may replace its database's comment, and an administrator may drop the role.

use homelab_api::{
    ObjectName, Reason,
    kinds::postgres_database::{Mark, identifier},
    labels::ADOPT_DATABASES,
};

use crate::{
    clients::postgres::{Login, Server, Tls},
    runtime::{
        Child, Halt, Outcome,
        secret::{self, url_part},
    },
};

/// The annotation by which a user allows an empty database in place of a lost one. Its value is the lost one's id.
pub const RECREATE: &str = "homelab.mortenolsen.pro/recreate-database";

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub role: Option<Role>,
    pub database: Option<Database>,
}

#[derive(Clone, Debug)]
pub struct Role {
    pub mark: Option<Mark>,
    pub can_login: bool,
}

#[derive(Clone, Debug)]
pub struct Database {
    /// The server's system identifier and the database's OID. A restored dump brings the comments along, and on a
    /// new server may even get the same OID.
    pub identity: String,
    pub mark: Option<Mark>,
    pub owned_by_role: bool,
    pub allows_connections: bool,
    pub open_to_public: bool,
}

pub struct Wanted<'a> {
    pub object: &'a ObjectName,
    /// The database's id in the object's status. It survives the loss of the server's whole volume.
    pub known_id: Option<&'a str>,
    /// The value of [`RECREATE`].
    pub acknowledged: Option<&'a str>,
    pub may_adopt: bool,
    /// The id to give a database that has none yet.
    pub fresh_id: &'a str,
    /// The id of the restore that the spec asks for.
    pub restore: Option<&'a str>,
    /// The id of the last restore that was carried out, in case the role's mark does not have it.
    pub restored: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    CreateRole(Mark),
    MarkRole(Mark),
    AllowLogin,
    /// Makes the database closed to all, because `CREATE DATABASE` cannot share a transaction with the steps that
    /// secure it.
    CreateDatabase,
    /// Shuts out other roles, marks the role and the database, and allows connections, all in one transaction.
    OpenDatabase(Mark),
    GiveToRole,
    ShutOutOthers,
    DropDatabase,
    DropRole,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub id: String,
    pub restored: Option<String>,
}

impl Observed {
    fn role_mark(&self, owner: &str) -> Option<&Mark> {
        self.role.as_ref()?.mark.as_ref().filter(|mark| mark.homelab_owner == owner)
    }

    fn database_mark(&self, owner: &str) -> Option<&Mark> {
        self.database.as_ref()?.mark.as_ref().filter(|mark| mark.homelab_owner == owner)
    }

    /// Whether an earlier pass stopped between [`Step::CreateDatabase`] and [`Step::OpenDatabase`].
    fn is_half_made(&self, owner: &str) -> bool {
        self.role_mark(owner).is_some_and(|mark| mark.id.is_none())
            && self.database.as_ref().is_some_and(|database| {
                database.owned_by_role && !database.allows_connections && database.mark.is_none()
            })
    }

    /// Whether the operator made this very database. The app can write the database's comment, so that comment counts
    /// only when the role is gone.
    fn made_database(&self, owner: &str) -> bool {
        let made = self.role_mark(owner).or(self.database_mark(owner)).and_then(|mark| mark.made.as_ref());
        self.database.as_ref().is_some_and(|database| made == Some(&database.identity)) || self.is_half_made(owner)
    }
}

pub fn provision(wanted: &Wanted, observed: &Observed) -> Outcome<Plan> {
    let (owner, name) = (wanted.object.to_string(), identifier(wanted.object));
    let (role_mark, database_mark) = (observed.role_mark(&owner), observed.database_mark(&owner));
    let conflict = |what: &str| {
        let cure = format!(
            "an administrator can hand it over by listing {owner} in the server's annotation {ADOPT_DATABASES}"
        );
        Err(Halt::stalled(Reason::Conflict, format!("{what} {name} exists and the operator did not make it; {cure}")))
    };
    if observed.role.is_some() && role_mark.is_none() && !wanted.may_adopt {
        return conflict("role");
    }
    let adopted = observed.role.is_some() && role_mark.is_none_or(|mark| mark.adopted);
    let mut mark = Mark { homelab_owner: owner.clone(), adopted, ..Mark::default() };
    let earlier_id = role_mark.into_iter().chain(database_mark).find_map(|mark| mark.id.as_deref()).or(wanted.known_id);

    let restored = wanted.restored.or(role_mark.and_then(|mark| mark.restored.as_deref()));
    // A new restore shows that the user knows of the loss. One that was merely left in the manifest does not.
    let to_be_restored = wanted.restore.is_some() && wanted.restore != restored;

    let mut database_steps = Vec::new();
    let mut id = wanted.fresh_id.to_owned();
    let open = Step::OpenDatabase(Mark { id: Some(id.clone()), ..mark.clone() });
    match &observed.database {
        None => {
            if let Some(lost) = earlier_id.filter(|lost| Some(*lost) != wanted.acknowledged && !to_be_restored) {
                return Err(Halt::stalled(
                    Reason::DatabaseVanished,
                    format!(
                        "database {name} is gone from the server. Restore it, by hand or with a new spec.restore. Or, to start empty, annotate this object \
                         {RECREATE}={lost}"
                    ),
                ));
            }
            database_steps.extend([Step::CreateDatabase, open]);
        }
        Some(_) if observed.is_half_made(&owner) => database_steps.push(open),
        Some(database) => {
            let made = observed.made_database(&owner);
            if !(made || database_mark.is_some() || database.owned_by_role || wanted.may_adopt) {
                return conflict("database");
            }
            id = earlier_id.map_or(id, Into::into);
            (mark.id, mark.made) = (Some(id.clone()), made.then(|| database.identity.clone()));
            mark.restored = restored.map(Into::into);
            database_steps.extend((!database.owned_by_role).then_some(Step::GiveToRole));
            database_steps.extend(database.open_to_public.then_some(Step::ShutOutOthers));
        }
    }

    let (mut steps, restored) = (Vec::new(), mark.restored.clone());
    match &observed.role {
        None => steps.push(Step::CreateRole(mark)),
        Some(role) => {
            steps.extend((role_mark != Some(&mark)).then_some(Step::MarkRole(mark)));
            steps.extend((!role.can_login).then_some(Step::AllowLogin));
        }
    }
    steps.extend(database_steps);
    Ok(Plan { steps, id, restored })
}

/// The steps for `deletionPolicy: Delete`. A database that stays keeps its role too.
pub fn removal(object: &ObjectName, observed: &Observed) -> Vec<Step> {
    let owner = object.to_string();
    let mut steps = Vec::new();
    if observed.database.is_some() {
        if !observed.made_database(&owner) {
            return steps;
        }
        steps.push(Step::DropDatabase);
    }
    if let Some(mark) = observed.role_mark(&owner) {
        // A role that stays must not tell a later object that its database vanished.
        steps.push(Step::MarkRole(Mark { id: None, made: None, restored: None, ..mark.clone() }));
        steps.extend((!mark.adopted).then_some(Step::DropRole));
    }
    steps
}

pub fn secret(name: &ObjectName, server: &Server, app: &Login, ca: Option<&str>) -> Child {
    let (user, password, database) = (url_part(&app.user), url_part(&app.password), url_part(&app.database));
    let host = if server.host.contains(':') { format!("[{}]", server.host) } else { server.host.clone() };
    let mut url = format!("postgresql://{user}:{password}@{host}:{}/{database}", server.port);
    // `verify-full` would fail in every app that has not been given the CA.
    let encrypted = !matches!(server.tls, Tls::Disable);
    if encrypted {
        url.push_str("?sslmode=require");
    }
    let data = [
        ("host", &server.host),
        ("port", &server.port.to_string()),
        ("user", &app.user),
        ("username", &app.user),
        ("password", &app.password),
        ("database", &app.database),
        ("url", &url),
    ];
    let data = data.into_iter().map(|(key, value)| (key, value.as_str()));
    secret::child(name, data.chain(encrypted.then_some(("sslmode", "require"))).chain(ca.map(|pem| ("ca.crt", pem))))
}

#[cfg(test)]
mod tests;
