//! The extensions that the administrator installs for an app.

use homelab_api::{Reason, kinds::postgres_cluster::Extension};
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::Client;

use super::sql::Session;
use crate::runtime::{Halt, Outcome};

/// The classes of errors that may pass by themselves: connections, rollbacks, resources, and an operator's doing.
const PASSING: [&str; 5] = ["08", "40", "53", "55P03", "57"];

/// Fails unless the server allows and has each of these extensions.
pub async fn check(session: &Session<'_>, wanted: &[Extension], allowed: &[String]) -> Outcome {
    if let Some(extension) = wanted.iter().find(|extension| !allowed.contains(&extension.0)) {
        return Err(Halt::stalled(
            Reason::ExtensionNotAllowed,
            format!("extension {extension} is not among those that the server allows: {}", allowed.join(", ")),
        ));
    }
    if wanted.is_empty() {
        return Ok(());
    }
    let available = names(&session.admin, "SELECT name::text FROM pg_available_extensions").await?;
    match wanted.iter().find(|extension| !available.contains(&extension.0)) {
        None => Ok(()),
        Some(extension) => Err(Halt::stalled(
            Reason::ExtensionUnavailable,
            format!(
                "the server does not have extension {extension}. Give its PostgresCluster an image that has it, install \
                 it on a server of your own, or remove it from extensions"
            ),
        )),
    }
}

/// Installs the missing extensions in the schema `public`.
pub async fn install(session: &Session<'_>, wanted: &[Extension]) -> Outcome {
    if wanted.is_empty() {
        return Ok(());
    }
    let database = session.server.connect_to(session.name).await?;
    let installed = names(&database, "SELECT extname::text FROM pg_extension").await?;
    for extension in wanted.iter().filter(|extension| !installed.contains(&extension.0)) {
        create(&database, extension, "public").await?;
    }
    Ok(())
}

/// Installs one extension, in this schema unless the extension insists on its own. It does not use CASCADE, which would
/// install extensions that are not on the server's list.
pub async fn create(database: &Client, extension: &Extension, schema: &str) -> Outcome {
    let [name, schema] = [&**extension, schema].map(escape_identifier);
    let sql = format!("SET LOCAL search_path = {schema}; CREATE EXTENSION IF NOT EXISTS {name}");
    database.batch_execute(&sql).await.map_err(|error| match error.as_db_error() {
        Some(refusal) if !PASSING.iter().any(|class| refusal.code().code().starts_with(class)) => Halt::stalled(
            Reason::ExtensionUnavailable,
            format!(
                "the server cannot install extension {extension}: {}. List what it requires before it in extensions, or \
                 remove it",
                refusal.message()
            ),
        ),
        _ => error.into(),
    })
}

async fn names(client: &Client, query: &str) -> Outcome<Vec<String>> {
    Ok(client.query(query, &[]).await?.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
}
