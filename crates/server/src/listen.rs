//! The sockets, and the threads that serve them.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Once};
use std::time::Duration;

use freshet_engine::Engine;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::switchboard::Protocol;
use crate::{Config, SetupError, Switchboard};

/// Planning recurses, as deeply as a statement may nest. Only the pages that are used cost memory.
pub(crate) const STACK_BYTES: usize = 256 << 20;

/// A server that has its ports, but answers nobody yet.
pub struct Endpoint {
    config: Config,
    http: TcpListener,
    postgres: TcpListener,
    stopping: CancellationToken,
}

/// A server that takes connections, for whoever its switchboard is told of.
pub struct Listening {
    pub switchboard: Switchboard,
    runtime: Runtime,
    addresses: [SocketAddr; 2],
    announced: Once,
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
        let (http, postgres) = (
            bind(&config.listen, "--listen", &config)?,
            bind(&config.pg_listen, "--pg-listen", &config)?,
        );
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
        let listening = self.listen()?;
        listening.switchboard.answer(engine);
        listening.announce();
        listening.runtime.block_on(listening.stopping.cancelled());
        listening.close();
        Ok(())
    }

    pub fn listen(self) -> std::io::Result<Listening> {
        let Self { config, http, postgres, stopping } = self;
        let (addresses, most) =
            ([http.local_addr()?, postgres.local_addr()?], config.limits.connections);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("server")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        let switchboard =
            Switchboard::new(config.into(), stopping.clone(), runtime.handle().clone());
        for (listener, protocol) in [(http, Protocol::Http), (postgres, Protocol::Postgres)] {
            let _runtime = runtime.enter();
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let accepting = accept(listener, protocol, most, switchboard.clone());
            runtime.spawn(stopping.clone().run_until_cancelled_owned(accepting));
        }
        Ok(Listening { switchboard, runtime, addresses, announced: Once::new(), stopping })
    }
}

impl Listening {
    /// Logs the addresses, the first time that clients can be answered.
    pub fn announce(&self) {
        let [http, postgres] = self.addresses;
        self.announced.call_once(|| tracing::info!(%http, %postgres, "listening"));
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Gives the connections a little time to finish.
    pub fn close(self) {
        self.stopping.cancel();
        self.switchboard.hold();
        self.runtime.shutdown_background();
    }
}

fn bind(address: &str, flag: &str, config: &Config) -> Result<TcpListener, SetupError> {
    let fail = |why| {
        let advice = format!("Give {flag} a free HOST:PORT; port 0 takes any");
        SetupError(format!("cannot listen on {address}: {why}. {advice}."))
    };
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

/// Gives each connection a task. One beyond the limit is closed at once.
async fn accept(
    listener: tokio::net::TcpListener,
    protocol: Protocol,
    most: usize,
    switchboard: Switchboard,
) {
    let places = Arc::new(Semaphore::new(most));
    loop {
        let accepted = listener.accept().await;
        match (accepted, Arc::clone(&places).try_acquire_owned()) {
            (Ok((stream, _)), Ok(place)) => {
                drop(stream.set_nodelay(true));
                let connection = switchboard.clone().connect(protocol, stream, true);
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
}
