//! `homelab-operator keyring serve`: a directory of files behind HTTP. It does not look into them.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::SocketAddr,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    extract::{self, DefaultBodyLimit, State},
    http::{HeaderMap, Method, StatusCode, header::AUTHORIZATION},
    routing::{any, get},
};
use clap::Args;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::runtime::until_signalled;

/// The largest entry that is accepted. It has room for a whole Secret after two rounds of base64.
const LARGEST_ENTRY: usize = 4 << 20;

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

struct EntryFiles {
    directory: PathBuf,
    token_file: PathBuf,
    /// Lets one write run at a time, because a client that gave up may send an entry again while its first write goes
    /// on.
    writing: Mutex<()>,
}

type Answer = (StatusCode, Vec<u8>);

pub async fn run(args: KeyringServerArgs) -> Result<()> {
    let directory = args.directory.join("entries");
    let prepare = || {
        fs::create_dir_all(&directory)?;
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o700))?;
        sync(&directory).and_then(|()| sync(&args.directory))
    };
    prepare().with_context(|| format!("cannot use {}", directory.display()))?;
    let files = Arc::new(EntryFiles { directory, token_file: args.token_file, writing: Mutex::default() });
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
        .with_state(files);
    let listener = TcpListener::bind(&*homelab_api::listen::candidates(args.address)).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", args.address))?;
    until_signalled(async { Ok(axum::serve(listener, router).await?) }).await
}

async fn serve(
    State(files): State<Arc<EntryFiles>>,
    method: Method,
    headers: HeaderMap,
    id: Option<String>,
    body: Bytes,
) -> Answer {
    let work = move || files.answer(&method, &headers, id.as_deref(), &body);
    let outcome = tokio::task::spawn_blocking(work).await.unwrap_or_else(|cause| Err(cause.into()));
    outcome.unwrap_or_else(|error| {
        tracing::error!("{error}");
        (StatusCode::INTERNAL_SERVER_ERROR, error.to_string().into())
    })
}

fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

fn is_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl EntryFiles {
    fn answer(&self, method: &Method, headers: &HeaderMap, id: Option<&str>, body: &[u8]) -> io::Result<Answer> {
        // The token is read for each request, because kubelet replaces the file when the Secret is made anew.
        let token = fs::read(&self.token_file)?;
        let given = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        // Hashes are compared, so that the time it takes tells a guesser nothing about the token.
        if token.is_empty() || given.is_none_or(|given| Sha256::digest(given) != Sha256::digest(&token)) {
            return Ok((StatusCode::UNAUTHORIZED, "wrong token".into()));
        }
        let done = match (method, id.map(|id| is_id(id).then(|| self.directory.join(format!("{id}.json"))))) {
            (&Method::GET, None) => self.all(),
            (&Method::GET, Some(Some(file))) => fs::read(file),
            (&Method::PUT, Some(Some(file))) => self.write(&file, body).map(|()| Vec::new()),
            (&Method::DELETE, Some(Some(file))) => {
                fs::remove_file(file).and_then(|()| sync(&self.directory)).map(|()| Vec::new())
            }
            _ => return Ok((StatusCode::BAD_REQUEST, "no such call".into())),
        };
        match done {
            // An entry counts as missing only while its directory exists. Without the directory, nothing is known of
            // any entry.
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && method != Method::PUT && self.directory.is_dir() =>
            {
                Ok((StatusCode::NO_CONTENT, Vec::new()))
            }
            done => Ok((StatusCode::OK, done?)),
        }
    }

    /// Reads all entries, and puts each on one line.
    fn all(&self) -> io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        for file in fs::read_dir(&self.directory)? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                lines.extend(fs::read(path)?.into_iter().filter(|byte| *byte != b'\n').chain([b'\n']));
            }
        }
        Ok(lines)
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let (_turn, draft) = (self.writing.lock(), self.directory.join("draft"));
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        sync(&self.directory)
    }
}
