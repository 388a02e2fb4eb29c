//! The sockets, and the threads that serve them.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use freshet_engine::Engine;
use freshet_engine::runtime::QueryLimits;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::http::Http;
use crate::postgres::Postgres;
use crate::{Config, Server, SetupError};

/// Planning recurses, as deeply as a statement may nest. Only the pages that are used cost memory.
pub(crate) const STACK_BYTES: usize = 256 << 20;
/// How long connections get to finish once the server is stopping.
const GRACE: Duration = Duration::from_secs(5);

/// A server that has its ports, but answers nobody yet.
pub struct Endpoint {
    config: Config,
    http: TcpListener,
    postgres: TcpListener,
    stopping: CancellationToken,
}

#[derive(Clone)]
pub struct Stopper(CancellationToken);

impl Stopper {
    pub fn stop(&self) {
        self.0.cancel();
    }
}

impl Endpoint {
    pub fn bind(mut config: Config) -> Result<Self, SetupError> {
        if let Some(files) = &mut config.files {
            *files = files.canonicalize().map_err(|why| SetupError::of(files.display(), why))?;
        }
        let (http, postgres) = (bind(&config.listen, &config)?, bind(&config.pg_listen, &config)?);
        Ok(Self { config, http, postgres, stopping: CancellationToken::new() })
    }

    pub fn http_address(&self) -> std::io::Result<SocketAddr> {
        self.http.local_addr()
    }

    pub fn stopper(&self) -> Stopper {
        Stopper(self.stopping.clone())
    }

    /// Serves an engine that is following, until it is told to stop.
    pub fn serve(self, engine: Engine) -> std::io::Result<()> {
        let (bytes, time) = (self.config.limits.query_bytes, self.config.limits.query_time);
        engine.runtime().limit_queries(QueryLimits { bytes, time });
        let Self { config, http, postgres, stopping } = self;
        let (http_address, pg_address) = (http.local_addr()?, postgres.local_addr()?);
        let (feeds, push_queries) = Default::default();
        let server = Arc::new(Server { engine, config, stopping, feeds, push_queries });
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("server")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        tracing::info!(http = %http_address, postgres = %pg_address, "listening");
        let rest = Http::new(&server);
        let pg = Postgres::new(&server);
        let served = runtime.block_on(async {
            tokio::try_join!(
                accept(&server, http, |stream| rest.clone().serve(stream)),
                accept(&server, postgres, |stream| pg.clone().serve(stream)),
            )
        });
        runtime.shutdown_background();
        served.map(drop)
    }
}

fn bind(address: &str, config: &Config) -> Result<TcpListener, SetupError> {
    let fail = |why| SetupError::of(format_args!("cannot listen on {address}"), why);
    let addresses: Vec<SocketAddr> = address.to_socket_addrs().map_err(fail)?.collect();
    if !addresses.iter().all(|address| address.ip().is_loopback()) {
        if config.users.is_empty() {
            return Err(SetupError(format!(
                "other machines could reach {address}, and there are no users. \
                 Add one with `freshet user add NAME --admin`."
            )));
        }
        if config.tls.is_none() {
            tracing::warn!(address, "without --tls-cert, passwords and rows travel in the clear");
        }
    }
    let listener = TcpListener::bind(&addresses[..]).map_err(fail)?;
    listener.set_nonblocking(true).map_err(fail)?;
    Ok(listener)
}

/// Gives each connection a task, until the server stops. One beyond the limit is closed at once.
async fn accept<F: Future<Output = ()> + Send + 'static>(
    server: &Server,
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F,
) -> std::io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let most = server.config.limits.connections;
    let places = Arc::new(Semaphore::new(most));
    while let Some(accepted) = server.stopping.run_until_cancelled(listener.accept()).await {
        match (accepted, Arc::clone(&places).try_acquire_owned()) {
            (Ok((stream, _)), Ok(place)) => {
                drop(stream.set_nodelay(true));
                let connection = serve(stream);
                tokio::spawn(async move {
                    connection.await;
                    drop(place);
                });
            }
            (Ok((_, peer)), Err(_)) => tracing::warn!(%peer, most, "too many connections"),
            (Err(error), _) => {
                // Most likely out of file descriptors, which trying again at once would not cure.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    drop(tokio::time::timeout(GRACE, places.acquire_many(most as u32)).await);
    Ok(())
}
