//! Running one command in a container, through the API server. No shell is involved, so arguments stay text.
//!
//! This reads the WebSocket itself, because kube's `AttachedProcess` does not listen while it sends. An import that
//! is refused halfway would end with a broken pipe there, and the reason would be lost.
//!
//! Success here is not proof that the output is whole: when the API server loses its own connection to the node, it
//! can report a success. Every caller therefore checks that the output ends as it should.

use std::{future::pending, io, time::Duration};

use futures::{Sink, SinkExt, StreamExt, lock::Mutex};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Status};
use kube::{Client, Resource, api::AttachParams, core::Request};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};
use tokio_tungstenite::tungstenite::Message;

use super::logs;

// The first byte of each message names its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const CLOSE: u8 = 255;

/// Proxies drop a connection that is silent for long, as it is while a large snapshot is copied.
const PING_AFTER: Duration = Duration::from_secs(20);
/// When a command fails while input is backed up on its way, the container runtime may never send the status. So once
/// such a command has logged its error, the status is waited for only this long.
const STATUS_AFTER_ERROR: Duration = Duration::from_secs(3);
const CHUNK: usize = 64 << 10;

pub type Input<'a> = &'a mut (dyn AsyncRead + Send + Unpin);
pub type Output<'a> = &'a mut (dyn AsyncWrite + Send + Unpin);

#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error("cannot run a command in its pod: {0}")]
    NotStarted(String),
    /// The command ran and failed. This is what it wrote to standard error.
    #[error("{0}")]
    Failed(String),
    #[error("the connection broke before the command had ended: {0}")]
    Broken(String),
    #[error("cannot read the input")]
    Input(#[source] io::Error),
    #[error("cannot write the output")]
    Output(#[source] io::Error),
}

#[derive(Clone)]
pub struct Container {
    pub client: Client,
    pub namespace: String,
    pub pod: String,
    pub name: &'static str,
}

impl Container {
    /// Returns what the command wrote to standard error. Without `input` the command gets no standard input.
    pub async fn exec(
        &self,
        command: &[&str],
        input: Option<Input<'_>>,
        out: Output<'_>,
    ) -> Result<Vec<u8>, ExecError> {
        let params = AttachParams::default().container(self.name).stdin(input.is_some());
        let pods = Request::new(Pod::url_path(&(), Some(&self.namespace)));
        let request = pods.exec(&self.pod, command.iter().copied(), &params);
        let request = request.map_err(|error| ExecError::NotStarted(error.to_string()))?;
        let connection = self.client.connect(request).await.map_err(|error| match error {
            kube::Error::Api(status) => ExecError::NotStarted(status.message),
            other => ExecError::NotStarted(other.to_string()),
        })?;
        if input.is_some() && !connection.supports_stream_close() {
            let why = "the API server cannot pass on the end of the input, which takes Kubernetes 1.30 or later";
            return Err(ExecError::NotStarted(why.into()));
        }
        let (sink, mut stream) = connection.into_stream().split();
        let (sink, has_input) = (Mutex::new(sink), input.is_some());
        let sending = async {
            if let Some(input) = input {
                send(input, &sink).await?;
            }
            pending().await
        };
        let receiving = async {
            let mut stderr = Vec::new();
            loop {
                let has_failed = has_input && logs::has_error(&stderr);
                let message =
                    match timeout(if has_failed { STATUS_AFTER_ERROR } else { PING_AFTER }, stream.next()).await {
                        Ok(Some(Ok(Message::Binary(message)))) => message,
                        Ok(Some(Ok(_))) => continue,
                        Ok(Some(Err(error))) => return Err(broken(&error.to_string(), &stderr)),
                        Ok(None) => return Err(broken("it was closed", &stderr)),
                        Err(_) if has_failed => return Err(ExecError::Failed(logs::of_failure(&stderr))),
                        Err(_) => {
                            if let Some(mut sink) = sink.try_lock() {
                                let _ = sink.send(Message::Ping(Default::default())).await;
                            }
                            continue;
                        }
                    };
                match &message[..] {
                    [STDOUT, bytes @ ..] => out.write_all(bytes).await.map_err(ExecError::Output)?,
                    [STDERR, bytes @ ..] => stderr.extend_from_slice(bytes),
                    [STATUS, status @ ..] if !status.is_empty() => {
                        out.flush().await.map_err(ExecError::Output)?;
                        return ending(status, &stderr);
                    }
                    _ => {}
                }
            }
        };
        tokio::select! {
            outcome = receiving => outcome,
            outcome = sending => outcome,
        }
    }
}

/// Sends the input and then its end. A failure to send is left for the receiving side to explain.
async fn send(input: Input<'_>, sink: &Mutex<impl Sink<Message> + Unpin>) -> Result<(), ExecError> {
    let mut buffer = vec![STDIN; 1 + CHUNK];
    loop {
        let length = input.read(&mut buffer[1..]).await.map_err(ExecError::Input)?;
        let message = if length == 0 { vec![CLOSE, STDIN] } else { buffer[..=length].to_vec() };
        if sink.lock().await.send(Message::binary(message)).await.is_err() || length == 0 {
            return Ok(());
        }
    }
}

/// A command that fails while input is still on its way can take the connection with it before its status arrives.
fn broken(why: &str, stderr: &[u8]) -> ExecError {
    if logs::has_error(stderr) {
        return ExecError::Failed(logs::of_failure(stderr));
    }
    ExecError::Broken(format!("{why}\n{}", logs::of_failure(stderr)).trim().into())
}

fn ending(status: &[u8], stderr: &[u8]) -> Result<Vec<u8>, ExecError> {
    let status: Status = serde_json::from_slice(status).map_err(|_| broken("its status cannot be read", stderr))?;
    let (said, message) = (logs::of_failure(stderr), status.message.unwrap_or_default());
    match (status.status.as_deref(), status.reason.as_deref()) {
        (Some("Success"), _) => Ok(stderr.into()),
        (_, Some("NonZeroExitCode")) if said.is_empty() => Err(ExecError::Failed(message)),
        (_, Some("NonZeroExitCode")) => Err(ExecError::Failed(said)),
        _ => Err(broken(&message, stderr)),
    }
}
