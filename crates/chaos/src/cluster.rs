//! Doing harm to three servers, each on a machine of its own, while a client reads from them.

use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use freshet_connectors::log::KafkaLog;
use serde_json::{Value, json};
use xtask::Broker;

use crate::engine::{Deployment, Running};
use crate::faults::{await_growth, deal, output_extent, suffer_each};
use crate::network::{HUB, Machine};
use crate::{PATIENCE, bank};

const FAILURE_TIMEOUT_MS: u32 = 2000;
const READING_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    /// Started again at once, while another is killed in the midst of that.
    KillTwo,
    WipeDirectory,
    /// With `SIGTERM`.
    Stop,
    /// One becomes a standby, and must take over from another that is killed.
    KillWithStandby,
    Pause,
    Isolate,
    CutFromKafka,
    CutFromPeer,
    KillBroker,
}

/// How often each comes in a round of 20.
const DECK: [(Fault, usize); 10] = [
    (Fault::Kill, 3),
    (Fault::KillTwo, 2),
    (Fault::WipeDirectory, 1),
    (Fault::Stop, 2),
    (Fault::KillWithStandby, 2),
    (Fault::Pause, 3),
    (Fault::Isolate, 2),
    (Fault::CutFromKafka, 2),
    (Fault::CutFromPeer, 2),
    (Fault::KillBroker, 1),
];

struct Cluster<'a> {
    deployment: &'a Deployment<'a>,
    machines: &'a [Machine],
    servers: [Option<Running>; 3],
    broker: &'a mut Broker,
    log: KafkaLog,
    rng: Rng,
}

/// Goes from one server to three, through the faults, and down to two.
pub fn run(
    deployment: &Deployment,
    broker: &mut Broker,
    faults: usize,
    mut rng: Rng,
) -> Result<()> {
    let machines = &(0..3).map(Machine::new).collect::<Result<Vec<_>>>()?;
    fs::write(deployment.directory.join("bank.sql"), bank::script(true))?;
    fs::write(deployment.directory.join("secret"), format!("{:032x}", fastrand::u128(..)))?;
    let (plan, log) = (deal(&DECK, faults, &mut rng), KafkaLog::connect(broker.address(), &[])?);
    let mut cluster =
        Cluster { deployment, machines, servers: Default::default(), broker, log, rng };
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let reading = scope.spawn(|| audit(machines, &is_over));
        let suffered = (|| {
            cluster.start(0, &[])?;
            cluster.settle()?;
            cluster.restore()?;
            suffer_each(plan, |fault| cluster.suffer(fault))?;
            cluster.stop(0)?;
            cluster.settle().map(drop)
        })();
        is_over.store(true, Ordering::Relaxed);
        suffered.and(reading.join().expect("the reader panicked"))
    })
}

/// `None` if there is no answer, as while the cluster forms.
fn ask(machine: &Machine, path: &str, sql: &str) -> Option<Value> {
    let mut curl = machine.command("curl");
    curl.args(["--silent", "--fail", "--noproxy", "*", "--max-time", "2"]);
    curl.args(["-H", "Accept: application/json", "--data", &json!({"ksql": sql}).to_string()]);
    serde_json::from_slice(&curl.arg(format!("http://127.0.0.1:8088{path}")).output().ok()?.stdout)
        .ok()
}

/// Whichever server is asked, no answer may show half a transfer, or less than an earlier one.
fn audit(machines: &[Machine], is_over: &AtomicBool) -> Result<()> {
    let (mut answers, mut seen) = (0, 0);
    for machine in machines.iter().cycle().take_while(|_| !is_over.load(Ordering::Relaxed)) {
        sleep(READING_PAUSE);
        let answer = ask(machine, "/query-stream", "SELECT balance, version FROM balances;");
        let sum = |column: usize| -> Option<i64> {
            answer.as_ref()?.as_array()?.iter().skip(1).map(|row| row[column].as_i64()).sum()
        };
        let Some((balance, legs)) = sum(0).zip(sum(1)) else { continue };
        ensure!(balance == 0, "the balances that {} gave add up to {balance}", machine.address);
        ensure!(legs >= seen, "{} showed {legs} legs after {seen} had been", machine.address);
        (answers, seen) = (answers + 1, legs);
    }
    ensure!(seen > 0, "no server answered a query");
    eprintln!("{answers} reads each showed whole transfers, and none went back");
    Ok(())
}

impl Cluster<'_> {
    fn suffer(&mut self, fault: Fault) -> Result<()> {
        let leader = self.settle()?;
        sleep(Duration::from_micros(self.rng.u64(..300_000)));
        let victim = if self.rng.bool() { leader } else { (leader + self.rng.usize(1..3)) % 3 };
        let other = (victim + self.rng.usize(1..3)) % 3;
        let machine = &self.machines[victim];
        match fault {
            Fault::Kill => self.servers[victim] = None,
            Fault::KillTwo => {
                self.start(victim, &[])?;
                sleep(Duration::from_millis(self.rng.u64(..1000)));
                self.servers[other] = None;
            }
            Fault::WipeDirectory => {
                self.servers[victim] = None;
                fs::remove_dir_all(self.deployment.directory.join(format!("server-{victim}")))?;
            }
            Fault::Stop => self.stop(victim)?,
            Fault::KillWithStandby => return self.fail_over(victim, other),
            Fault::Pause => self.server(victim)?.signal("STOP")?,
            Fault::Isolate => {
                let others = self.machines.iter().map(|machine| machine.address.as_str());
                others.chain([HUB]).try_for_each(|address| machine.cut_from(address))?
            }
            Fault::CutFromKafka => machine.cut_from(HUB)?,
            Fault::CutFromPeer => machine.cut_from(&self.machines[other].address)?,
            Fault::KillBroker => self.broker.crash()?,
        }
        // The others must go on while the harm lasts.
        self.await_commits()?;
        machine.mend()?;
        if fault == Fault::Pause {
            self.server(victim)?.signal("CONT")?;
        }
        self.restore()
    }

    fn fail_over(&mut self, victim: usize, standby: usize) -> Result<()> {
        // A standby fills any vacancy, so the other two must first have gone on without it.
        self.stop(standby)?;
        self.settle()?;
        self.start(standby, &["--standby"])?;
        self.await_roles(|roles| roles[standby] == "standby")?;
        self.servers[victim] = None;
        self.settle()?;
        self.start(standby, &[])?;
        self.restore()
    }

    fn server(&mut self, index: usize) -> Result<&mut Running> {
        self.servers[index].as_mut().context("the server is not running")
    }

    /// Kills the one that is running there, if one is.
    fn start(&mut self, index: usize, flags: &[&str]) -> Result<()> {
        self.servers[index] = None;
        let (machine, name) = (&self.machines[index], format!("server-{index}"));
        let log = self.deployment.directory.join(&name).with_extension("log");
        let mut command = machine.command(self.deployment.binary);
        command.args(["server", "--script=bank.sql", "--workers=1", "--peer-secret=secret"]);
        command.args(["--data-dir", &name, "--peer-listen", &format!("{}:2101", machine.address)]);
        command.arg(format!("--set=session.timeout.ms={FAILURE_TIMEOUT_MS}")).args(flags);
        self.deployment.configure(&mut command);
        command.stderr(File::options().create(true).append(true).open(log)?);
        self.servers[index] = Some(Running(command.spawn()?));
        Ok(())
    }

    fn stop(&mut self, index: usize) -> Result<()> {
        self.server(index)?.signal("TERM")?;
        let status = self.server(index)?.0.wait()?;
        self.servers[index] = None;
        ensure!(status.success(), "server {index} did not stop cleanly ({status})");
        Ok(())
    }

    fn restore(&mut self) -> Result<()> {
        let missing = Vec::from_iter((0..3).filter(|&index| self.servers[index].is_none()));
        missing.into_iter().try_for_each(|index| self.start(index, &[]))
    }

    /// Waits until all servers that are running work and commit, and tells which leads.
    fn settle(&mut self) -> Result<usize> {
        let running = self.servers.each_ref().map(Option::is_some);
        let works = |role: &String| role == "leader" || role == "worker";
        let roles = self.await_roles(|roles| roles.iter().map(works).eq(running))?;
        self.await_commits()?;
        roles.iter().position(|role| role == "leader").context("no server leads")
    }

    fn await_roles(&mut self, are_right: impl Fn(&[String]) -> bool) -> Result<Vec<String>> {
        let (start, asked) = (Instant::now(), self.servers.iter().position(Option::is_some));
        loop {
            check_alive(&mut self.servers)?;
            let machine = &self.machines[asked.context("no server is running")?];
            let answer = ask(machine, "/ksql", "SHOW CLUSTER;").unwrap_or_default();
            let role = |machine: &Machine| {
                let mut members = answer[0]["rows"].as_array()?.iter();
                let own = members.find(|row| row["MEMBER"] == format!("{}:2101", machine.address));
                own?["ROLE"].as_str().map(str::to_owned)
            };
            let roles = Vec::from_iter(self.machines.iter().map(|m| role(m).unwrap_or_default()));
            if are_right(&roles) {
                return Ok(roles);
            }
            ensure!(start.elapsed() < PATIENCE, "the cluster does not settle: {roles:?}");
            sleep(Duration::from_millis(100));
        }
    }

    fn await_commits(&mut self) -> Result<()> {
        await_growth(|| {
            check_alive(&mut self.servers)?;
            Ok(output_extent(&self.log, self.deployment))
        })
    }
}

/// No fault is a reason for a server to give up.
fn check_alive(servers: &mut [Option<Running>]) -> Result<()> {
    for (index, server) in servers.iter_mut().enumerate() {
        let has_ended = server.as_mut().map_or(Ok(false), Running::has_ended)?;
        ensure!(!has_ended, "server {index} has ended; see server-{index}.log");
    }
    Ok(())
}
