//! A server on Kafka, which shares its work with the others of its service.

use std::sync::atomic::{AtomicBool, Ordering};

use freshet_engine::service::{Gateway, Host, Options, Service};
use freshet_engine::{Config, Engine};
use freshet_server::{Endpoint, Listening};

use super::args::ClusterArgs;
use super::prepare;
use crate::failure::{Failure, Result};
use crate::script::Script;

struct Member {
    listening: Listening,
    script: Option<Script>,
    /// The script runs once in each process, as it does in a server that is alone.
    has_led: AtomicBool,
}

/// `terms` are what the leader applies to every member's clients.
pub fn serve(
    config: Config,
    endpoint: Endpoint,
    script: Option<Script>,
    args: ClusterArgs,
    mut terms: Vec<(&'static str, String)>,
) -> Result<()> {
    terms.extend(script.iter().map(|script| ("--script", script.fingerprint())));
    let client_port = endpoint.http_address().map_err(Failure::failed)?.port();
    let listening = endpoint.listen().map_err(Failure::failed)?;
    let switchboard = listening.switchboard.clone();
    let options = Options {
        listen: args.peer_listen,
        is_standby: args.standby,
        client_port,
        terms,
        adopt: Box::new(move |channel, stream| switchboard.adopt(channel, stream)),
    };
    let member = Member { listening, script, has_led: false.into() };
    let result = Service::open(config, options).map_err(Failure::from).and_then(|s| s.run(&member));
    member.listening.close();
    result
}

impl Host for Member {
    type Error = Failure;

    fn lead(&self, engine: &Engine) -> Result<()> {
        prepare(engine, self.script.as_ref().filter(|_| !self.has_led.load(Ordering::Relaxed)))?;
        self.has_led.store(true, Ordering::Relaxed);
        self.listening.switchboard.answer(engine.clone());
        self.listening.announce();
        Ok(())
    }

    fn hold(&self) {
        self.listening.switchboard.hold();
    }

    fn forward(&self, leader: Option<Gateway>) {
        leader.iter().for_each(|_| self.listening.announce());
        self.listening.switchboard.forward(leader);
    }

    fn is_stopping(&self) -> bool {
        self.listening.is_stopping()
    }
}
