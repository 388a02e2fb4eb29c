//! The loop that keeps a member in the formation that it ought to be in.

use std::collections::HashMap;
use std::net::ToSocketAddrs;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use super::election::{self, Formation, Presence, Seen};
use super::roster::{Card, Listing, Roster};
use super::term::{Running, Setback};
use super::{Call, Host, Member, PARTING_PATIENCE, Service, TICK};
use crate::Error;
use crate::runtime::network::Rebuff;
use crate::runtime::{lock, random};

const PROBE_PATIENCE: Duration = Duration::from_secs(1);
/// No formation is begun on an older listing: this member may have been removed since.
const FRESH: Duration = Duration::from_secs(2);
/// After so many failed formations of the same members, the last of them is left out. That gets
/// around two workers that cannot reach each other, and ends with the leader alone.
const SETBACKS_A_MEMBER: usize = 2;
/// No member that has ended stays listed for this many failure timeouts. A formation that has
/// lasted as long makes up for the setbacks.
const LONG: u32 = 6;
/// A leader that keeps failing alone leaves the work to another.
const MOST_LONE_SETBACKS: usize = 5;

type Outcome<H, T = ()> = Result<T, <H as Host>::Error>;

pub struct Steward<'s, 'e, H: Host> {
    scope: &'s Scope<'s, 'e>,
    service: &'s Service,
    host: &'s H,
    roster: Roster,
    running: Option<Running<'s, H>>,
    /// The last that this member has led or heard of.
    formation: Option<Formation>,
    forwards_to: Option<u64>,
    /// The members that answered last time, and what has gone wrong while they were the same.
    present: Vec<u64>,
    setbacks: usize,
    lone_setbacks: usize,
    /// Since when each listed member's address has been closed.
    closed_since: HashMap<u64, Instant>,
    /// The directory has the last commit's files, as this member has just run the engine alone.
    is_level: bool,
}

impl<'s, 'e, H: Host> Steward<'s, 'e, H> {
    pub fn new(
        scope: &'s Scope<'s, 'e>,
        service: &'s Service,
        host: &'s H,
        roster: Roster,
    ) -> Self {
        let (running, formation, forwards_to, present, closed_since) = Default::default();
        Self {
            scope,
            service,
            host,
            roster,
            running,
            formation,
            forwards_to,
            present,
            setbacks: 0,
            lone_setbacks: 0,
            closed_since,
            is_level: false,
        }
    }

    pub fn run(mut self) -> Outcome<H> {
        let mut result = Ok(());
        while result.is_ok() && !self.host.is_stopping() {
            let was_running = self.running.is_some();
            result = self.review();
            if !was_running || self.running.is_some() {
                thread::park_timeout(TICK);
            }
        }
        lock(&self.service.presence).is_leaving = true;
        let Some(running) = self.running.take() else { return result };
        let (leads, is_alone) = (running.leads, running.formation.members.len() == 1);
        let ended = running.finish(true, if is_alone { Duration::MAX } else { PARTING_PATIENCE });
        lock(&self.service.presence).leads = None;
        result.and(if leads { ended.map_err(Setback::into_error) } else { Ok(()) })
    }

    fn review(&mut self) -> Outcome<H> {
        let listing = self.roster.latest()?;
        let own = self.service.card.id();
        let has_company = listing.cards.iter().any(|card| card.id() != own);
        if let Some(running) = self.running.take_if(|running| running.is_over()) {
            self.conclude(running, has_company || listing.asked_at.elapsed() > FRESH)?;
        }

        // While its leader leads, a member need ask no other.
        let leader = self.formation.as_ref().map(|formation| formation.members[0]);
        if let Some(card) = listing.cards.iter().find(|c| Some(c.id()) == leader && c.id() != own)
            && let [seen] = &self.survey(std::slice::from_ref(card))?[..]
            && (seen.presence.is_none() || seen.formation().is_some())
        {
            self.keep_replica(true);
            return self.follow(seen, &listing);
        }
        let mut members = self.survey(&listing.cards)?;
        self.keep_replica(!members.is_empty());
        let is_listed = listing.cards.iter().any(|card| card.id() == own);
        // A member that is alone does not wait to be admitted.
        if is_listed || members.is_empty() {
            let presence = Some(lock(&self.service.presence).clone());
            members.push(Seen { card: self.service.card.clone(), presence });
            members.sort_by_key(|seen| seen.card.rank());
        }
        let leads = self.running.as_ref().is_some_and(|running| running.leads);
        let elected = election::leader(&members, leads).filter(|seen| seen.card.id() != own);
        let ruling = members.iter().find(|s| s.card.id() != own && s.formation().is_some());
        let is_elected = elected.is_none() && members.iter().any(|seen| seen.card.id() == own);
        match ruling.or(elected) {
            // Another that still leads is about to hand over.
            _ if is_elected && (leads || ruling.is_none()) => self.lead(&members, &listing),
            _ if leads => self.end(is_listed && self.all_answer(&members)),
            Some(leader) => self.follow(leader, &listing),
            None => self.end(false),
        }
    }

    /// Looks at why a term has ended by itself.
    fn conclude(&mut self, running: Running<'s, H>, may_be_others: bool) -> Outcome<H> {
        let (leads, is_alone) = (running.leads, running.formation.members.len() == 1);
        lock(&self.service.presence).leads = None;
        let error = match running.cut() {
            Ok(()) => return Ok(()),
            Err(Setback::Host(error)) => return Err(error),
            Err(Setback::Engine(error)) => error,
        };
        self.setbacks += usize::from(leads);
        self.lone_setbacks += usize::from(is_alone);
        if is_alone && (!may_be_others || self.lone_setbacks >= MOST_LONE_SETBACKS) {
            return Err(error.into());
        }
        tracing::warn!(%error, "the engine has stopped, and will go on from the last commit");
        Ok(())
    }

    fn long(&self) -> Duration {
        self.service.config.failure_timeout().saturating_mul(LONG)
    }

    fn has_lasted(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.since.elapsed() > self.long())
    }

    fn keep_replica(&mut self, has_company: bool) {
        let Service { replica, presence, state_topic, log, .. } = self.service;
        let Some(topic) = state_topic else { return lock(presence).is_warm = true };
        if has_company {
            replica.follow(log.clone(), topic, self.is_level);
            lock(presence).is_warm |= replica.has_caught_up();
        } else if self.is_level && self.has_lasted() {
            replica.stop_following();
        }
    }

    /// Asks the other members how they are, all at once, and leaves out those that have ended.
    fn survey(&mut self, cards: &[Card]) -> Outcome<H, Vec<Seen>> {
        let (own, credentials) = (&self.service.card, &self.service.door.credentials);
        let answers: Vec<_> = thread::scope(|scope| {
            let probes = cards.iter().filter(|card| card.id() != own.id()).map(|card| {
                let callee = (card.address.as_str(), card.identity);
                let probe =
                    move || credentials.call(callee, &Call::Probe.request(), PROBE_PATIENCE);
                (card, scope.spawn(probe))
            });
            let answer = |(card, probe): (_, thread::ScopedJoinHandle<'_, _>)| {
                (card, probe.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            };
            Vec::from_iter(probes).into_iter().map(answer).collect()
        });
        self.closed_since.retain(|id, _| cards.iter().any(|card| card.id() == *id));
        let mut members = Vec::new();
        for (card, answer) in answers {
            let refuse = |why: &dyn ToString| {
                let (id, address) = (&self.service.config.service_id, &card.address);
                let why = why.to_string();
                Error::Failed(format!("cannot join '{id}', which has a member at {address}: {why}"))
            };
            let presence: Option<Presence> = match answer {
                Ok((presence, _)) => Some(presence),
                Err(Rebuff::Silent(_)) => None,
                Err(Rebuff::Gone(_)) => {
                    let closed = *self.closed_since.entry(card.id()).or_insert_with(Instant::now);
                    if card.since < own.since
                        && closed.elapsed() > self.long()
                        && is_loopback(&card.address)
                    {
                        let why = "it is on another machine. Give each server a --peer-listen \
                                   that the others can reach, or another --service-id";
                        return Err(refuse(&why).into());
                    }
                    // Kafka would take until its timeout to say so. But after a setback, it may
                    // be this member that has fenced this one.
                    if self.lone_setbacks == 0 {
                        continue;
                    }
                    None
                }
                Err(why) if card.since < own.since && self.formation.is_none() => {
                    return Err(refuse(&why).into());
                }
                Err(_) => continue,
            };
            members.push(Seen { card: card.clone(), presence });
        }
        Ok(members)
    }

    /// Whether every process of the running formation does.
    fn all_answer(&self, members: &[Seen]) -> bool {
        let answers = |&id: &u64| members.iter().any(|s| s.card.id() == id && s.presence.is_some());
        self.running.iter().flat_map(|running| &running.formation.members).all(answers)
    }

    fn lead(&mut self, members: &[Seen], listing: &Listing) -> Outcome<H> {
        self.forward(None);
        let answering = members.iter().filter(|seen| seen.presence.is_some());
        let present: Vec<_> = answering.map(|seen| seen.card.id()).collect();
        let has_lasted = self.has_lasted();
        if has_lasted || present != self.present {
            (self.present, self.setbacks) = (present, 0);
        }
        if has_lasted || self.present.len() > 1 && self.all_answer(members) && self.setbacks == 0 {
            self.lone_setbacks = 0;
        }
        let working = self.running.as_ref().map_or(&[][..], |running| &running.formation.members);
        let last = self.formation.as_ref().map_or(0, |formation| formation.members.len());
        let mut wanted = election::workers(members, self.service.card.id(), working, last);
        wanted.truncate(wanted.len().saturating_sub(self.setbacks / SETBACKS_A_MEMBER).max(1));

        let idle = members.iter().filter(|seen| !wanted.contains(&seen.card.id()));
        let idle = idle.map(|seen| Member::idle(&seen.card, seen.idle_role()));
        if self.running.is_some() && wanted != working {
            let is_leader = self.running.as_ref().is_some_and(|running| running.leads);
            return self.end(is_leader && self.all_answer(members));
        }
        *lock(&self.service.idle) = idle.collect();
        if self.running.is_none() && listing.asked_at.elapsed() < FRESH {
            let formation = Formation { id: random().max(1), members: wanted };
            let cards: Vec<_> = members.iter().map(|seen| seen.card.clone()).collect();
            self.is_level = formation.members.len() == 1;
            self.begin(&formation, &cards)?;
            let mut presence = lock(&self.service.presence);
            (presence.is_warm, presence.leads) = (true, Some(formation));
        }
        Ok(())
    }

    fn follow(&mut self, leader: &Seen, listing: &Listing) -> Outcome<H> {
        self.is_level = false;
        let own = self.running.as_ref().map(|running| running.formation.members[0]);
        let Some(formation) = leader.formation() else {
            // A leader that is only slow to answer keeps its workers.
            let stays = leader.presence.is_none() && own == Some(leader.card.id());
            return if stays { Ok(()) } else { self.end(false) };
        };
        if self.formation.as_ref() != Some(formation) {
            self.end(false)?;
            self.lone_setbacks = 0;
            self.begin(formation, &listing.cards)?;
        }
        self.forward(Some(&leader.card));
        Ok(())
    }

    /// Takes this member's place in a formation, if it has one, once all its members are listed.
    fn begin(&mut self, formation: &Formation, cards: &[Card]) -> Outcome<H> {
        let card = |&id: &u64| cards.iter().find(|card| card.id() == id).cloned();
        let Some(cards) = formation.members.iter().map(card).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        self.formation = Some(formation.clone());
        let index = cards.iter().position(|card| *card == self.service.card);
        let addresses = Vec::from_iter(cards.iter().map(|card| card.address.as_str())).join(",");
        tracing::info!(processes = addresses, index, "the cluster is forming");
        let start = |index| {
            Running::start(self.scope, (self.service, self.host), formation.clone(), cards, index)
        };
        self.running = index.map(start).transpose()?;
        Ok(())
    }

    fn end(&mut self, with_commit: bool) -> Outcome<H> {
        let Some(running) = self.running.take() else { return Ok(()) };
        let ended =
            if with_commit { running.finish(false, PARTING_PATIENCE) } else { running.cut() };
        lock(&self.service.presence).leads = None;
        if let Err(Setback::Host(error)) = ended { Err(error) } else { Ok(()) }
    }

    fn forward(&mut self, leader: Option<&Card>) {
        if std::mem::replace(&mut self.forwards_to, leader.map(Card::id)) != self.forwards_to {
            self.host.forward(leader.map(|card| self.service.gateway(card)));
        }
    }
}

fn is_loopback(address: &str) -> bool {
    address.to_socket_addrs().is_ok_and(|mut all| all.all(|one| one.ip().is_loopback()))
}
