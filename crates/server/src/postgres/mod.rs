//! The Postgres protocol.
//!
//! Each connection has a thread of its own, which reads a message, calls the engine and writes the
//! reply, so that a lookup wakes no other thread. `pgwire` supplies the messages.

mod binary;
mod cancel;
mod command;
mod connection;
mod copy;
mod cursor;
mod dialect;
mod execute;
mod fault;
mod settings;
mod startup;
mod statement;
mod system;
mod text;
mod transaction;
mod types;
mod wire;

use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::thread;

use cancel::Backends;
use connection::Connection;
use fault::{Fault, Result};
use tokio::sync::oneshot;
use wire::Wire;

use crate::Server;
use crate::listen::STACK_BYTES;

#[derive(Clone)]
pub(crate) struct Postgres {
    server: Arc<Server>,
    backends: Arc<Backends>,
}

impl Postgres {
    pub fn new(server: &Arc<Server>) -> Self {
        Self { server: Arc::clone(server), backends: Arc::default() }
    }

    /// Serves one connection to its end.
    pub async fn serve(self, stream: tokio::net::TcpStream) {
        if let Err(error) = self.supervise(stream).await {
            tracing::warn!(%error, "cannot serve a Postgres client");
        }
    }

    async fn supervise(self, stream: tokio::net::TcpStream) -> io::Result<()> {
        let socket = Arc::new(stream.into_std()?);
        socket.set_nonblocking(false)?;
        socket.set_write_timeout(Some(self.server.config.limits.client_patience))?;
        let (running, mut ended) = oneshot::channel::<()>();
        let (stopping, own) = (self.server.stopping.clone(), Arc::clone(&socket));
        let runtime = tokio::runtime::Handle::current();
        thread::Builder::new().name("postgres".into()).stack_size(STACK_BYTES).spawn(
            move || {
                // Push queries are awaited, as they may be shared with other clients.
                let _runtime = runtime.enter();
                self.converse(own);
                drop(running);
            },
        )?;
        if stopping.run_until_cancelled(&mut ended).await.is_none() {
            // This wakes the thread if it waits for a message.
            drop(socket.shutdown(Shutdown::Read));
            drop(ended.await);
        }
        Ok(())
    }

    fn converse(&self, socket: Arc<TcpStream>) {
        let mut wire = Wire::new(socket);
        let Err(mut fault) = self.admit_and_run(&mut wire) else { return };
        if self.server.stopping.is_cancelled() {
            fault = Fault::stopping();
        }
        tracing::debug!(code = fault.code, "a Postgres connection ended with a fault");
        wire.send(&fault.fatal().response());
        drop(wire.flush());
    }

    fn admit_and_run(&self, wire: &mut Wire) -> Result<()> {
        match startup::admit(wire, &self.server, &self.backends)? {
            Some(admitted) => Connection::new(wire, admitted).run(),
            None => Ok(()),
        }
    }
}
