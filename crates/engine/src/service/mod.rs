//! Servers with one service id, working as one.
//!
//! They find each other in a Kafka group. The oldest leads: it has the coordinator and answers all
//! clients, and it chooses a formation, which is one timely cluster. When the members change, that
//! formation ends and the next goes on from the last commit.

mod election;
mod member;
mod roster;
mod steward;
mod term;

use std::io;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use election::{Formation, Presence};
use freshet_connectors::log::KafkaLog;
pub use member::{Member, Role};
use roster::{Card, Roster};
use serde::{Deserialize, Serialize};
use steward::Steward;
pub(crate) use term::Term;
use term::{Running, Setback};

use crate::runtime::network::{
    Door, HANDSHAKE_PATIENCE, Handshake, Identity, Request, limit_silence,
};
use crate::runtime::{Replica, create_topic, lock, topic_name};
use crate::{Config, Engine, Error, Result, Topics};

/// How often a member looks at the others.
const TICK: Duration = Duration::from_millis(200);
/// For a formation to end in good order.
const PARTING_PATIENCE: Duration = Duration::from_secs(15);

/// What serves the clients.
pub trait Host: Sync {
    type Error: From<Error> + Send;

    /// Begins to answer clients from an engine that has just recovered.
    fn lead(&self, engine: &Engine) -> Result<(), Self::Error>;

    /// Ends those clients' connections, and has new ones wait.
    fn hold(&self);

    /// Passes clients on to the leader or, with `None`, has them wait.
    fn forward(&self, leader: Option<Gateway>);

    fn is_stopping(&self) -> bool;
}

/// Connects to the leader for a client, on a channel whose number means something to the hosts.
pub type Gateway = Arc<dyn Fn(u8) -> io::Result<TcpStream> + Send + Sync>;

pub struct Options {
    /// The `host:port` at which the other members reach this one. Port 0 takes any that is free.
    /// With fixed peers, it is not used.
    pub listen: String,
    pub is_standby: bool,
    /// Shown in `SHOW CLUSTER`.
    pub client_port: u16,
    /// What else the members must agree on, by name.
    pub terms: Vec<(&'static str, String)>,
    /// Takes a connection that comes through a [`Gateway`].
    pub adopt: Box<dyn Fn(u8, TcpStream) + Send + Sync>,
}

#[derive(Serialize, Deserialize)]
enum Call {
    Probe,
    Client(u8),
}

impl Call {
    fn request(self) -> Request<Self> {
        Request::Other(self)
    }
}

/// One member.
pub struct Service {
    config: Config,
    log: Arc<KafkaLog>,
    card: Card,
    door: Arc<Door>,
    replica: Arc<Replica>,
    /// Unless the state is in a bucket.
    state_topic: Option<String>,
    presence: Arc<Mutex<Presence>>,
    /// While it leads, the members that do not work.
    idle: Arc<Mutex<Vec<Member>>>,
}

impl Service {
    pub fn open(config: Config, options: Options) -> Result<Self> {
        let (Topics::Kafka(brokers), Some(data_dir)) = (&config.topics, &config.data_dir) else {
            return Err(Error::Failed("a cluster of servers needs --kafka and --data-dir".into()));
        };
        let Options { listen, is_standby, client_port, terms, adopt } = options;
        let replica = Replica::open(data_dir)?;
        let (listen, identity) = match config.peers.get(config.index) {
            Some(address) => (address.clone(), Identity::default()),
            None => (listen, Identity::random()),
        };
        let mut credentials = config.credentials();
        credentials.terms.extend(terms.into_iter().map(|(name, value)| (name.into(), value)));
        let (presence, timeout) = (Arc::<Mutex<Presence>>::default(), config.failure_timeout());
        let told = Arc::clone(&presence);
        let porter = move |call, shake: Handshake<'_>| match serde_json::from_value(call) {
            Ok(Call::Probe) => {
                let presence = lock(&told).clone();
                drop(shake.answer(&presence));
            }
            Ok(Call::Client(channel)) => {
                let socket = shake.answer(&()).ok();
                let socket = socket.filter(|socket| limit_silence(socket, timeout).is_ok());
                socket.into_iter().for_each(|socket| adopt(channel, socket));
            }
            Err(_) => {}
        };
        let door = Door::open(&listen, credentials, identity, Box::new(porter))?;
        if config.peers.is_empty() && door.address.ip().is_unspecified() {
            let why =
                format!("--peer-listen takes an address that others can call, unlike {listen}");
            return Err(Error::Failed(why));
        }
        let address = door.address.to_string();
        let card = Card { identity, address, client_port: Some(client_port), is_standby, since: 0 };
        let log = Arc::new(KafkaLog::connect(brokers, &config.settings.kafka_client())?);
        let state_topic =
            config.checkpoints.is_none().then(|| topic_name(&config.service_id, "state"));
        Ok(Self { config, log, card, door, replica, state_topic, presence, idle: Arc::default() })
    }

    /// Takes part until the host is stopping.
    pub fn run<H: Host>(mut self, host: &H) -> Result<(), H::Error> {
        if !self.config.peers.is_empty() {
            return self.run_fixed(host);
        }
        let created = self.state_topic.iter().try_for_each(|topic| create_topic(&*self.log, topic));
        created.map_err(Error::from)?;
        let roster = Roster::join(&self.log, &self.config, &mut self.card)?;
        thread::scope(|scope| Steward::new(scope, &self, host, roster).run())
    }

    /// Fixed peers are one formation, and end together.
    fn run_fixed<H: Host>(&self, host: &H) -> Result<(), H::Error> {
        let card = |address: &String| Card { address: address.clone(), ..Card::default() };
        let (mut cards, index) =
            (Vec::from_iter(self.config.peers.iter().map(card)), self.config.index);
        cards[index].client_port = self.card.client_port;
        if index > 0 {
            host.forward(Some(self.gateway(&cards[0])));
        }
        thread::scope(|scope| {
            let formation = Formation { id: 0, members: Vec::new() };
            let running = Running::start(scope, (self, host), formation, cards, index)?;
            while !running.is_over() && !host.is_stopping() {
                thread::park_timeout(TICK);
            }
            match index {
                0 => running.finish(true, PARTING_PATIENCE),
                _ if running.is_over() => running.cut(),
                _ => running.cut().or(Ok(())),
            }
            .map_err(Setback::into_error)
        })
    }

    fn gateway(&self, leader: &Card) -> Gateway {
        let (credentials, leader) = (self.door.credentials.clone(), leader.clone());
        let timeout = self.config.failure_timeout();
        Arc::new(move |channel| {
            let callee = (leader.address.as_str(), leader.identity);
            let called =
                credentials.call(callee, &Call::Client(channel).request(), HANDSHAKE_PATIENCE);
            let ((), socket) = called.map_err(io::Error::other)?;
            limit_silence(&socket, timeout).map(|()| socket)
        })
    }
}
