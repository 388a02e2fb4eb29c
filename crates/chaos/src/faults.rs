//! Doing harm to a running engine.

use std::fmt::Debug;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use freshet_connectors::log::{KafkaLog, Log};
use xtask::Broker;

use crate::engine::{Deployment, Running, TRANSACTION_TIMEOUT};
use crate::{PATIENCE, bank};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    /// Without waiting for the engine to have recovered from the last fault.
    KillWhileStarting,
    OtherWorkers,
    /// For longer than a transaction may stay open.
    Pause,
    WipeDirectory,
    KillBroker,
}

/// How often each comes in a round of 20. The last two need Kafka.
const DECK: [(Fault, usize); 6] = [
    (Fault::Kill, 8),
    (Fault::KillWhileStarting, 3),
    (Fault::OtherWorkers, 4),
    (Fault::Pause, 2),
    (Fault::WipeDirectory, 2),
    (Fault::KillBroker, 1),
];

pub fn plan(count: usize, on_kafka: bool, rng: &mut Rng) -> Vec<Fault> {
    deal(&DECK[..DECK.len() - if on_kafka { 0 } else { 2 }], count, rng)
}

pub fn deal<F: Copy>(deck: &[(F, usize)], count: usize, rng: &mut Rng) -> Vec<F> {
    let round = || {
        let mut round: Vec<_> = deck.iter().flat_map(|&(fault, n)| vec![fault; n]).collect();
        rng.shuffle(&mut round);
        round
    };
    std::iter::repeat_with(round).flatten().take(count).collect()
}

pub fn suffer_each<F: Debug>(plan: Vec<F>, mut suffer: impl FnMut(F) -> Result<()>) -> Result<()> {
    let start = Instant::now();
    plan.into_iter().zip(1..).try_for_each(|(fault, number)| {
        eprintln!("{number:>4}  {:>6.1} s  {fault:?}", start.elapsed().as_secs_f64());
        suffer(fault)
    })
}

/// Waits until the output has grown three times, which is more than cleaning up explains.
pub fn await_growth(mut extent: impl FnMut() -> Result<Option<u64>>) -> Result<()> {
    let (start, mut last, mut changes) = (Instant::now(), None, 0);
    while changes <= 3 {
        ensure!(start.elapsed() < PATIENCE, "nothing is committed");
        let extent = extent()?;
        if extent.is_some() && extent != last {
            (last, changes) = (extent, changes + 1);
        }
        sleep(Duration::from_millis(20));
    }
    Ok(())
}

pub fn output_extent(log: &KafkaLog, deployment: &Deployment) -> Option<u64> {
    let offsets = log.offsets(&deployment.topic(bank::APPENDED[0])).ok()?;
    Some(offsets.iter().map(|offsets| offsets.stable).sum())
}

pub struct Victim<'a> {
    deployment: &'a Deployment<'a>,
    kafka: Option<(&'a mut Broker, KafkaLog)>,
    rng: Rng,
    workers: usize,
    running: Option<Running>,
    /// It has been paused or has lost its broker, and may give up with an error.
    may_stop: bool,
}

impl<'a> Victim<'a> {
    pub fn start(
        deployment: &'a Deployment,
        broker: Option<&'a mut Broker>,
        rng: Rng,
    ) -> Result<Self> {
        let log = deployment.kafka.map(|brokers| KafkaLog::connect(brokers, &[])).transpose()?;
        let (kafka, running) = (broker.zip(log), Some(deployment.follow(2)?));
        Ok(Self { deployment, kafka, rng, workers: 2, running, may_stop: false })
    }

    pub fn suffer(&mut self, fault: Fault) -> Result<()> {
        if fault != Fault::KillWhileStarting {
            self.await_commits()?;
        }
        sleep(Duration::from_micros(self.rng.u64(..300_000)));
        self.check_alive()?;
        match (fault, &self.running, &mut self.kafka) {
            (Fault::Pause, Some(running), _) => {
                running.signal("STOP")?;
                sleep(TRANSACTION_TIMEOUT * 3 / 2);
                running.signal("CONT")?;
                self.may_stop = true;
                self.await_commits()
            }
            (Fault::KillBroker, _, Some((broker, _))) => {
                broker.crash()?;
                self.may_stop = true;
                self.await_commits()
            }
            _ => {
                self.running = None;
                if fault == Fault::WipeDirectory {
                    fs::remove_dir_all(self.deployment.data())?;
                }
                if fault == Fault::OtherWorkers {
                    self.workers = (self.workers + self.rng.usize(..3)) % 4 + 1;
                }
                self.restart()
            }
        }
    }

    fn restart(&mut self) -> Result<()> {
        self.running = Some(self.deployment.follow(self.workers)?);
        self.may_stop = false;
        Ok(())
    }

    /// Starts an engine again if it had a reason to stop, as its supervisor would.
    fn check_alive(&mut self) -> Result<()> {
        if self.running.as_mut().map_or(Ok(false), Running::has_ended)? {
            let messages = self.deployment.messages();
            let error = messages.lines().find(|line| line.starts_with("error: "));
            ensure!(self.may_stop && error.is_some(), "the engine has ended:\n{messages}");
            eprintln!("      it stopped, and is started again: {}", error.unwrap_or_default());
            self.restart()?;
        }
        Ok(())
    }

    fn await_commits(&mut self) -> Result<()> {
        let grown = await_growth(|| self.check_alive().map(|()| self.extent()));
        grown.with_context(|| format!("the engine has said:\n{}", self.deployment.messages()))
    }

    /// A number that changes with each commit.
    fn extent(&self) -> Option<u64> {
        let Some((_, log)) = &self.kafka else {
            return Some(fs::metadata(self.deployment.data().join("log/manifest")).ok()?.len());
        };
        output_extent(log, self.deployment)
    }
}
