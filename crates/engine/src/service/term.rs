//! One process's work in one formation: an engine, from the last commit until it is ended.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use freshet_connectors::log::Log;

use super::election::Formation;
use super::roster::Card;
use super::{Host, Member, Service};
use crate::runtime::network::Lines;
use crate::runtime::{Failure, Runtime, Seat};
use crate::{Config, Engine, Error};

/// The host's statements are planned on the thread, which recurses as deeply as they nest.
const STACK_BYTES: usize = 256 << 20;

/// What an engine is lent.
pub(crate) struct Term {
    pub seat: Seat,
    pub log: Arc<dyn Log>,
    /// Of the processes that work.
    pub(super) cards: Vec<Card>,
    pub(super) idle: Arc<Mutex<Vec<Member>>>,
}

pub enum Setback<E> {
    /// Another formation may fare better.
    Engine(Error),
    Host(E),
}

enum Cue {
    Failed,
    HandOver,
    Close,
}

pub struct Running<'s, H: Host> {
    pub formation: Formation,
    pub since: Instant,
    pub leads: bool,
    lines: Arc<Lines>,
    cues: Sender<Cue>,
    is_over: Arc<AtomicBool>,
    thread: ScopedJoinHandle<'s, Result<(), Setback<H::Error>>>,
}

impl<'s, H: Host> Running<'s, H> {
    /// Wakes the calling thread when it is over.
    pub fn start(
        scope: &'s Scope<'s, '_>,
        (service, host): (&Service, &'s H),
        formation: Formation,
        cards: Vec<Card>,
        index: usize,
    ) -> Result<Self, Error> {
        let (lines, (cues, inbox)) = (Arc::<Lines>::default(), mpsc::channel());
        let failures = cues.clone();
        let seat = Seat {
            door: Arc::clone(&service.door),
            formation: formation.id,
            identities: cards.iter().map(|card| card.identity).collect(),
            lines: Arc::clone(&lines),
            replica: Arc::clone(&service.replica),
            on_failure: Arc::new(move || _ = failures.send(Cue::Failed)),
        };
        let peers = cards.iter().map(|card| card.address.clone()).collect();
        let config = Config { peers, index, ..service.config.clone() };
        let term = Term { seat, log: service.log.clone(), cards, idle: Arc::clone(&service.idle) };
        let (is_over, caller) = (Arc::<AtomicBool>::default(), thread::current());
        let ending = Arc::clone(&is_over);
        let run = move || {
            let result = match index {
                0 => lead(config, term, host, &inbox),
                _ => work(&config, &term).map_err(Setback::Engine),
            };
            ending.store(true, Ordering::Release);
            caller.unpark();
            result
        };
        let thread = thread::Builder::new().name("term".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, run).map_err(Failure::of)?;
        let (since, leads) = (Instant::now(), index == 0);
        Ok(Self { formation, since, leads, lines, cues, is_over, thread })
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Acquire) || self.thread.is_finished()
    }

    /// Gives a leader this long to commit what it has read, or a worker to be dismissed.
    pub fn finish(self, closes: bool, patience: Duration) -> Result<(), Setback<H::Error>> {
        _ = self.cues.send(if closes { Cue::Close } else { Cue::HandOver });
        let start = Instant::now();
        while !self.is_over() && start.elapsed() < patience {
            thread::park_timeout(super::TICK);
        }
        self.cut()
    }

    /// Ends it at once. The next formation goes on from the last commit.
    pub fn cut(self) -> Result<(), Setback<H::Error>> {
        self.lines.cut(Failure::of("the cluster is forming anew; try again"));
        let fault = || Failure::of("a fault in Freshet stopped the engine").into();
        self.thread.join().unwrap_or_else(|_| Err(Setback::Engine(fault())))
    }
}

fn work(config: &Config, term: &Term) -> Result<(), Error> {
    Ok(Runtime::serve(config.runtime(Some(term))?)?)
}

fn lead<H: Host>(
    config: Config,
    term: Term,
    host: &H,
    cues: &Receiver<Cue>,
) -> Result<(), Setback<H::Error>> {
    let engine = Engine::open_for(config, Some(term)).map_err(Setback::Engine)?;
    let runtime = engine.runtime();
    let setback = |failure: Failure| Setback::Engine(failure.into());
    let result = match host.lead(&engine) {
        Err(error) => Err(runtime.failure().map_or(Setback::Host(error), setback)),
        Ok(()) => {
            let cue = cues.recv();
            host.hold();
            let ended = match cue {
                Ok(Cue::Close) => runtime.close().map(drop),
                _ => runtime.failure().map_or_else(|| runtime.commit(), Err),
            };
            ended.map_err(setback)
        }
    };
    // Clients' sessions may hold on to the engine for a while.
    runtime.stop();
    result
}

impl<E: From<Error>> Setback<E> {
    pub fn into_error(self) -> E {
        match self {
            Self::Engine(error) => error.into(),
            Self::Host(error) => error,
        }
    }
}
