//! `cargo xtask chaos`: runs a bank's queries while the engine and the broker are killed, then
//! checks that every result is there exactly once.

mod bank;
mod check;
mod cluster;
mod engine;
mod faults;
mod network;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use bank::Bank;
use clap::Parser;
use engine::Deployment;
use fastrand::Rng;
use faults::Victim;
use tempfile::TempDir;
use xtask::Broker;

/// Only a run that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const TRADING_PAUSE: Duration = Duration::from_millis(25);

#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos")]
struct Options {
    #[arg(long, default_value_t = 20)]
    faults: usize,
    /// Decides the load, the faults and their delays [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Read growing files and write to the embedded log, with no broker
    #[arg(long)]
    embedded: bool,
    /// Run three servers in network namespaces, which are also paused, cut off and rescaled
    #[arg(long, conflicts_with = "embedded")]
    cluster: bool,
    /// Count the records of aborted transactions too, as if there were none: the check should fail
    #[arg(long, conflicts_with = "embedded")]
    ignore_transactions: bool,
    /// The engine to test [default: the one beside this program]
    #[arg(long)]
    binary: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.cluster {
        network::enter()?;
    }
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let mut directory = TempDir::with_prefix("freshet-chaos-")?;
    let outcome = run(&options, seed, &directory);
    directory.disable_cleanup(outcome.is_err());
    outcome.with_context(|| format!("seed {seed} failed; see {}", directory.path().display()))
}

fn run(options: &Options, seed: u64, directory: &TempDir) -> Result<()> {
    let beside = std::env::current_exe()?.with_file_name("freshet");
    // A build in the meantime must not change what is being tested.
    let (directory, binary) = (directory.path(), &directory.path().join("freshet"));
    fs::copy(options.binary.as_ref().unwrap_or(&beside), binary).context("no engine to test")?;
    let start = || if options.cluster { Broker::start_on(network::HUB) } else { Broker::start() };
    let mut broker = (!options.embedded).then(start).transpose()?;
    let address = broker.as_ref().map(|broker| broker.address().to_owned());
    let kafka = address.as_deref();
    let [disturbed, undisturbed] =
        ["disturbed", "undisturbed"].map(|name| Deployment { name, binary, directory, kafka });

    let mut rng = Rng::with_seed(seed);
    let mut bank = Bank::open(kafka, directory, seed)?;
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let trading = scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                bank.trade()?;
                // Three servers spend far more on each epoch than one.
                thread::sleep(TRADING_PAUSE * if options.cluster { 5 } else { 1 });
            }
            bank.close()
        });
        let suffered = match broker.as_mut() {
            Some(broker) if options.cluster => {
                cluster::run(&disturbed, broker, options.faults, rng)
            }
            broker => {
                let plan = faults::plan(options.faults, kafka.is_some(), &mut rng);
                let victim = Victim::start(&disturbed, broker, rng);
                victim
                    .and_then(|mut victim| faults::suffer_each(plan, |fault| victim.suffer(fault)))
            }
        };
        is_over.store(true, Ordering::Relaxed);
        suffered.and(trading.join().expect("the load panicked"))
    })?;

    let isolation = if options.ignore_transactions { "read_uncommitted" } else { "read_committed" };
    let (actual, expected) = (disturbed.finish(isolation)?, undisturbed.finish(isolation)?);
    let violations = check::violations(&actual, &expected, bank.transfers);
    ensure!(violations.is_empty(), "{}", violations.join("\n"));
    let records = actual.appended.iter().map(Vec::len).sum::<usize>() + actual.updated.len();
    println!(
        "Seed {seed}: {} faults over {} transfers. {records} records with no loss and no \
         duplicate, and {} rows of views as in an undisturbed run.",
        options.faults,
        bank.transfers,
        actual.views.len()
    );
    Ok(())
}
