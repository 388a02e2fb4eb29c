//! Who belongs to the service, as Kafka's group coordinator tells it.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use freshet_connectors::log::{ErrorKind, KafkaLog, Membership};
use serde::{Deserialize, Serialize};

use super::TICK;
use crate::runtime::network::Identity;
use crate::runtime::{create_topic, lock, topic_name};
use crate::{Config, Result};

/// The first member of any group makes Kafka create its topic of offsets.
const FIRST_PATIENCE: Duration = Duration::from_secs(30);

/// What a member says of itself. It is its client id in the group.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub identity: Identity,
    pub address: String,
    pub client_port: Option<u16>,
    pub is_standby: bool,
    /// When it joined, and in any case later than those that it found.
    pub since: i64,
}

impl Card {
    pub fn id(&self) -> u64 {
        self.identity.id
    }

    /// The lowest leads.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.is_standby, self.since, self.id())
    }
}

#[derive(Clone)]
pub struct Listing {
    pub cards: Vec<Card>,
    pub asked_at: Instant,
}

/// It leaves the group when it is dropped.
pub struct Roster {
    latest: Arc<Mutex<Listing>>,
    membership: Membership,
    apply: Box<dyn Fn() -> freshet_connectors::log::Result<Membership>>,
    own: u64,
    /// When this member was last listed, or last asked to be.
    listed_at: Instant,
    timeout: Duration,
    _alive: Sender<()>,
}

impl Roster {
    /// Completes the card, and joins with it.
    pub fn join(log: &Arc<KafkaLog>, config: &Config, own: &mut Card) -> Result<Self> {
        let name = |role| topic_name(&config.service_id, role);
        let (group, journal) = (name("servers"), name("journal"));
        create_topic(&**log, &journal)?;
        own.since = jiff::Timestamp::now().as_millisecond();
        // Where there has never been a group, none can be listed until a member asks to join.
        let elders = list(log, &group).into_iter().flat_map(|listing| listing.cards);
        own.since = elders.map(|card| card.since.saturating_add(1)).fold(own.since, i64::max);
        let card = serde_json::to_string(own).expect("a card is plain data");
        let (kafka, name, timeout) = (Arc::clone(log), group.clone(), config.failure_timeout());
        let apply = Box::new(move || kafka.join(&name, &journal, &card, timeout));
        let membership = apply()?;
        let start = Instant::now();
        let first = loop {
            match list(log, &group) {
                Err(e) if e.kind == ErrorKind::Unavailable && start.elapsed() < FIRST_PATIENCE => {
                    thread::sleep(TICK)
                }
                listing => break listing?,
            }
        };

        let (latest, (_alive, ended)) = (Arc::new(Mutex::new(first)), mpsc::channel());
        let (shared, log) = (Arc::clone(&latest), Arc::clone(log));
        thread::spawn(move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                // An outage shows as the age of the last listing.
                list(&log, &group).into_iter().for_each(|listing| *lock(&shared) = listing);
            }
        });
        Ok(Self {
            latest,
            membership,
            apply,
            own: own.id(),
            listed_at: Instant::now(),
            timeout,
            _alive,
        })
    }

    pub fn latest(&mut self) -> Result<Listing> {
        self.membership.check()?;
        let listing = lock(&self.latest).clone();
        if listing.cards.iter().any(|card| card.id() == self.own) {
            self.listed_at = listing.asked_at;
        } else if listing.asked_at.saturating_duration_since(self.listed_at) > 2 * self.timeout {
            // Kafka answers, yet a client that has been cut off may take minutes to join again.
            self.membership = (self.apply)()?;
            self.listed_at = Instant::now();
        }
        Ok(listing)
    }
}

fn list(log: &KafkaLog, group: &str) -> freshet_connectors::log::Result<Listing> {
    let (asked_at, names) = (Instant::now(), log.members(group)?);
    let mut cards: Vec<Card> =
        names.iter().filter_map(|name| serde_json::from_str(name).ok()).collect();
    cards.sort_by_key(Card::rank);
    // A member that has been cut off can be listed twice for a while.
    cards.dedup();
    Ok(Listing { cards, asked_at })
}
