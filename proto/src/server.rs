//! The plugin's process: handshake, socket and shutdown.

use std::io::{self, Write};
use std::os::unix::process::parent_id;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::controller::grpc_controller_server::{GrpcController, GrpcControllerServer};
use crate::service::Service;
use crate::wire::provider_server::ProviderServer;
use crate::{Provider, controller, tls};

/// Terraform gives this value to every plugin, to show who started it. The value is no secret.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("Terraform sent no client certificate; unset `TF_DISABLE_PLUGIN_TLS`")]
    NoClientCertificate,
    #[error("cannot set up TLS: {0}")]
    Tls(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot serve the plugin's socket: {0}")]
    Io(#[from] io::Error),
    #[error("the gRPC server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
}

pub fn launched_by_terraform() -> bool {
    std::env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == COOKIE)
}

/// Serves until the CLI asks for shutdown or dies. Calls still under way are then left to be
/// dropped with the runtime. `folder` must be private, and short enough for a socket's path.
pub async fn serve(provider: impl Provider, folder: &Path) -> Result<(), ServeError> {
    let parent = parent_id();
    let client_certificate =
        std::env::var("PLUGIN_CLIENT_CERT").map_err(|_| ServeError::NoClientCertificate)?;
    let (acceptor, certificate) = tls::acceptor(&client_certificate).map_err(ServeError::Tls)?;
    let socket = folder.join("plugin");
    let listener = UnixListener::bind(&socket)?;

    let provider = Arc::new(provider);
    // A terminal or a CI runner signals the whole process group. The CLI then waits for the calls
    // under way and saves what they return, so this process must outlive the signal.
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind)?;
        let provider = provider.clone();
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                provider.stop();
            }
        });
    }

    // Under `nohup` the CLI carries on after a hangup. Otherwise it dies, which is noticed below.
    let _ignored_hangups = signal(SignalKind::hangup())?;

    let shutdown = CancellationToken::new();
    let service = ProviderServer::new(Service::new(provider))
        .max_decoding_message_size(usize::MAX)
        .max_encoding_message_size(usize::MAX);
    let server = tonic::transport::Server::builder()
        .add_service(service)
        .add_service(GrpcControllerServer::new(shutdown.clone()))
        .serve_with_incoming(connections(listener, acceptor));

    let certificate = BASE64_STANDARD_NO_PAD.encode(certificate);
    // The handshake line gives the versions of the plugin system and the protocol, then the socket
    // and the certificate.
    writeln!(io::stdout(), "1|6|unix|{}|grpc|{certificate}", socket.display())?;

    tokio::select! {
        result = server => result?,
        () = orphaned(parent) => {}
        // The pause lets the answer to `Shutdown` leave.
        () = shutdown.cancelled() => tokio::time::sleep(Duration::from_millis(2)).await,
    }
    Ok(())
}

/// Accepts clients. Each handshake has a task of its own, so a silent client blocks no other.
fn connections(
    listener: UnixListener,
    acceptor: TlsAcceptor,
) -> ReceiverStream<io::Result<TlsStream<UnixStream>>> {
    let (sender, receiver) = mpsc::channel(4);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = acceptor.accept(stream);
            let sender = sender.clone();
            tokio::spawn(async move {
                if let Ok(stream) = handshake.await {
                    let _ = sender.send(Ok(stream)).await;
                }
            });
        }
    });
    ReceiverStream::new(receiver)
}

/// Returns once the CLI is gone. A killed CLI sends nothing, so the parent's id is polled.
async fn orphaned(parent: u32) {
    while parent_id() == parent {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// The token is cancelled when the CLI asks for shutdown.
#[tonic::async_trait]
impl GrpcController for CancellationToken {
    async fn shutdown(
        &self,
        _: Request<controller::Empty>,
    ) -> Result<Response<controller::Empty>, Status> {
        self.cancel();
        Ok(Response::new(controller::Empty {}))
    }
}
