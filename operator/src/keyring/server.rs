//! `homelab-operator keyring serve`: the keyring's files behind HTTP.

use std::{fs, io, net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    extract::{self, DefaultBodyLimit, State},
    http::{HeaderMap, Method, StatusCode, header::AUTHORIZATION},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use clap::Args;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use super::files::{EntryFiles, Written, is_id};
use crate::runtime::until_signalled;

/// The largest entry that is accepted. It has room for a whole Secret after two rounds of base64.
pub(super) const LARGEST_ENTRY: usize = 4 << 20;
/// The header of a write that says whether it must fit into its namespace's share.
pub(super) const BOUNDED: &str = "homelab-bounded";
/// The header of a reply with the keyring's revision.
pub(super) const REVISION: &str = "homelab-revision";

#[derive(Debug, Args)]
pub struct KeyringServerArgs {
    /// A directory on a volume that is kept
    #[arg(long, value_name = "DIR")]
    pub directory: PathBuf,
    /// Holds the token that a client must show
    #[arg(long, value_name = "FILE")]
    pub token_file: PathBuf,
    /// Where to listen, such as `[::]:8082`
    #[arg(long, value_name = "ADDRESS")]
    pub address: SocketAddr,
}

struct Server {
    files: EntryFiles,
    token_file: PathBuf,
}

pub async fn run(args: KeyringServerArgs) -> Result<()> {
    let files =
        EntryFiles::open(&args.directory).with_context(|| format!("cannot use {}", args.directory.display()))?;
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/entries/", any(async |state, method, headers| serve(state, method, headers, None, Bytes::new()).await))
        .route(
            "/entries/{id}",
            any(async |state, method, headers, extract::Path(id), body| {
                serve(state, method, headers, Some(id), body).await
            }),
        )
        .layer(DefaultBodyLimit::max(LARGEST_ENTRY))
        .with_state(Arc::new(Server { files, token_file: args.token_file }));
    let listener = TcpListener::bind(&*homelab_api::listen::candidates(args.address)).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", args.address))?;
    until_signalled(async { Ok(axum::serve(listener, router).await?) }).await
}

async fn serve(
    State(server): State<Arc<Server>>,
    method: Method,
    headers: HeaderMap,
    id: Option<String>,
    body: Bytes,
) -> Response {
    let work = move || server.answer(&method, &headers, id.as_deref(), &body);
    let outcome = tokio::task::spawn_blocking(work).await.unwrap_or_else(|cause| Err(cause.into()));
    outcome.unwrap_or_else(|error| {
        tracing::error!("{error}");
        (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
    })
}

impl Server {
    fn answer(&self, method: &Method, headers: &HeaderMap, id: Option<&str>, body: &[u8]) -> io::Result<Response> {
        // The token is read for each request, because kubelet replaces the file when the Secret is made anew.
        let token = fs::read(&self.token_file)?;
        let given = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        // Hashes are compared, so that the time it takes tells a guesser nothing about the token.
        if token.is_empty() || given.is_none_or(|given| Sha256::digest(given) != Sha256::digest(&token)) {
            return Ok((StatusCode::UNAUTHORIZED, "wrong token").into_response());
        }
        let found =
            |content: Option<Vec<u8>>| content.map_or((StatusCode::NO_CONTENT, Vec::new()), |it| (StatusCode::OK, it));
        let (status, content) = match (method, id) {
            (&Method::GET, None) => found(self.files.all()?),
            (&Method::GET, Some(id)) if is_id(id) => found(self.files.read(id)?),
            (&Method::DELETE, Some(id)) if is_id(id) => found(self.files.remove(id)?.then(Vec::new)),
            (&Method::PUT, Some(id)) if is_id(id) => {
                match self.files.write(id, body, headers.get(BOUNDED).is_some_and(|it| it == "true"))? {
                    Written::Done => (StatusCode::OK, Vec::new()),
                    Written::NoRoom(why) => (StatusCode::INSUFFICIENT_STORAGE, why.into()),
                }
            }
            _ => (StatusCode::BAD_REQUEST, "no such call".into()),
        };
        Ok((status, [(REVISION, self.files.revision().to_string())], content).into_response())
    }
}
