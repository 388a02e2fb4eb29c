//! Giving each connection to whoever answers at present: this process's engine, or the leader of
//! its cluster. While nobody does, connections wait.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use freshet_engine::Engine;
use freshet_engine::runtime::QueryLimits;
use freshet_engine::service::Gateway;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::{RwLock, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::http::Http;
use crate::postgres::Postgres;
use crate::{Config, Server};

/// How long connections get to finish once their route has ended.
const GRACE: Duration = Duration::from_secs(5);
const REDIAL_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Http,
    Postgres,
}

struct Route {
    target: Target,
    ended: CancellationToken,
    /// Each connection reads it, for as long as it lasts.
    in_use: RwLock<()>,
}

enum Target {
    Here(Http, Postgres),
    Leader(Gateway),
}

#[derive(Clone)]
pub struct Switchboard {
    config: Arc<Config>,
    route: watch::Sender<Option<Arc<Route>>>,
    stopping: CancellationToken,
    runtime: Handle,
}

impl Switchboard {
    pub(crate) fn new(config: Arc<Config>, stopping: CancellationToken, runtime: Handle) -> Self {
        Self { config, route: watch::Sender::new(None), stopping, runtime }
    }

    /// Answers from an engine that is following.
    pub fn answer(&self, engine: Engine) {
        let (bytes, time) = (self.config.limits.query_bytes, self.config.limits.query_time);
        engine.runtime().limit_queries(QueryLimits { bytes, time });
        let (ended, config) = (self.stopping.child_token(), Arc::clone(&self.config));
        let (stopping, (feeds, push_queries)) = (ended.clone(), Default::default());
        let exit = self.stopping.clone();
        let server = Arc::new(Server { engine, config, stopping, exit, feeds, push_queries });
        self.switch(Some((Target::Here(Http::new(&server), Postgres::new(&server)), ended)));
    }

    pub fn forward(&self, leader: Option<Gateway>) {
        self.switch(leader.map(|leader| (Target::Leader(leader), self.stopping.child_token())));
    }

    /// Has new connections wait, and waits a little for the others to finish.
    pub fn hold(&self) {
        if let Some(route) = self.switch(None) {
            self.runtime.block_on(async { drop(timeout(GRACE, route.in_use.write()).await) });
        }
    }

    /// Serves a connection that another process has forwarded.
    pub fn adopt(&self, channel: u8, stream: std::net::TcpStream) {
        let protocol =
            if channel == Protocol::Http as u8 { Protocol::Http } else { Protocol::Postgres };
        let _runtime = self.runtime.enter();
        if let Ok(stream) = register(stream) {
            self.runtime.spawn(self.clone().connect(protocol, stream, false));
        }
    }

    fn switch(&self, to: Option<(Target, CancellationToken)>) -> Option<Arc<Route>> {
        let route = to.map(|(target, ended)| Route { target, ended, in_use: RwLock::new(()) });
        self.route.send_replace(route.map(Arc::new)).inspect(|old| old.ended.cancel())
    }

    pub(crate) async fn connect(
        self,
        protocol: Protocol,
        mut client: TcpStream,
        may_forward: bool,
    ) {
        let found = timeout(self.config.limits.client_patience, self.find(protocol, may_forward));
        let Some(Ok(Some((route, leader)))) = self.stopping.run_until_cancelled(found).await else {
            return;
        };
        let _in_use = route.in_use.read().await;
        match (&route.target, protocol, leader) {
            (Target::Here(http, _), Protocol::Http, _) => http.clone().serve(client).await,
            (Target::Here(_, postgres), _, _) => postgres.clone().serve(client).await,
            (Target::Leader(_), _, leader) => {
                let Some(mut leader) = leader else { return };
                let mut relay =
                    std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut leader));
                if route.ended.run_until_cancelled(&mut relay).await.is_none() {
                    drop(timeout(GRACE, relay).await);
                }
            }
        }
    }

    /// Waits for a route that works, with a connection to the leader if that is where it goes.
    async fn find(
        &self,
        protocol: Protocol,
        may_forward: bool,
    ) -> Option<(Arc<Route>, Option<TcpStream>)> {
        let mut routes = self.route.subscribe();
        loop {
            let route = routes.wait_for(Option::is_some).await.ok()?.clone()?;
            match &route.target {
                Target::Here(..) => return Some((route, None)),
                // Its sender will find the new leader once the client tries again.
                Target::Leader(_) if !may_forward => return None,
                Target::Leader(gateway) => {
                    let gateway = Arc::clone(gateway);
                    let dialled = tokio::task::spawn_blocking(move || gateway(protocol as u8));
                    match dialled.await.ok()?.and_then(register) {
                        Ok(leader) => return Some((route, Some(leader))),
                        Err(_) => sleep(REDIAL_PAUSE).await,
                    }
                }
            }
        }
    }
}

fn register(stream: std::net::TcpStream) -> io::Result<TcpStream> {
    stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream))
}
