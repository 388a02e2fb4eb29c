//! Starting a process's threads, and connecting it to its peers.

use std::any::Any;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use freshet_dataflow::{Abandoned, limit_state_memory};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Config, Hooks};

use super::committer::{Committer, Work};
use super::coordinator::Event;
use super::process::{Mailbox, Process};
use super::store::Store;
use super::{Failure, Result, RuntimeConfig, worker};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// State gets this fraction of the memory limit, and epochs, merges and buffers the rest.
const STATE_SHARE: usize = 3;
/// Plans and expressions are walked recursively, to the depth that the parser allows.
pub const STACK_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Threads {
    handles: Vec<JoinHandle<()>>,
    committer: Option<JoinHandle<()>>,
    /// Dropping it waits for timely's network threads.
    network: Option<Box<dyn Any + Send>>,
}

impl Threads {
    /// A failure or panic of the thread stops the engine.
    pub fn spawn(
        &mut self,
        name: &str,
        process: &Arc<Process>,
        run: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let process = Arc::clone(process);
        let guarded = move || {
            let result =
                catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(explain(&*panic)));
            result.unwrap_or_else(|failure| process.fail(failure));
        };
        let builder = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
        self.handles.push(builder.spawn(guarded).map_err(Failure::of)?);
        Ok(())
    }

    pub fn join(self, process: &Process) {
        self.handles.into_iter().for_each(|handle| drop(handle.join()));
        drop(process.committer.send(Work::Stop));
        drop(self.committer.map(JoinHandle::join));
        if process.failure().is_some() {
            // The peers may never answer; closing the process tells them.
            std::mem::forget(self.network);
        } else {
            drop(catch_unwind(AssertUnwindSafe(|| drop(self.network))));
        }
    }
}

fn explain(panic: &(dyn Any + Send)) -> Failure {
    if let Some(Abandoned(reason)) = panic.downcast_ref() {
        return Failure::of(reason);
    }
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given");
    // This is how timely tells its workers that a connection has broken.
    if text.contains("MergeQueue poisoned") {
        return Failure::of("the connection to another process was lost");
    }
    Failure(format!("internal error: {text}"))
}

pub fn start(
    config: RuntimeConfig,
    coordinator: Option<Sender<Event>>,
) -> Result<(Arc<Process>, Threads)> {
    let store = Store::open(&config)?;
    let spill = store.as_ref().map_or_else(std::env::temp_dir, |store| store.directory.clone());
    limit_state_memory(config.memory_limit / STATE_SHARE, spill);
    let (allocators, network) = allocators(&config)?;
    let (senders, inboxes): (Vec<_>, Vec<_>) = (0..config.workers).map(|_| mpsc::channel()).unzip();
    let mailboxes = senders.into_iter().map(|sender| Mailbox { sender, thread: OnceLock::new() });
    let (committer, work) = mpsc::channel();
    let process =
        Arc::new(Process::new(config, store, mailboxes.collect(), committer, coordinator));

    let mut threads = Threads { network: Some(network), ..Threads::default() };
    let shared = Arc::clone(&process);
    threads.spawn("committer", &process, move || Committer::new(shared).run(&work))?;
    threads.committer = threads.handles.pop();
    for (local, (allocator, inbox)) in allocators.into_iter().zip(inboxes).enumerate() {
        let shared = Arc::clone(&process);
        let run = move || worker::run(shared, local, allocator, inbox);
        threads.spawn(&format!("worker-{local}"), &process, run)?;
    }
    Ok((process, threads))
}

fn allocators(config: &RuntimeConfig) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
    if config.peers.len() < 2 {
        let alone =
            if config.workers == 1 { Config::Thread } else { Config::Process(config.workers) };
        return alone.try_build().map_err(Failure);
    }
    // Timely's own connecting prints to stdout, where results go, and never gives up.
    let sockets = connect(config)?;
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(config.workers, hooks.refill.clone(), None);
    let (builders, guard) =
        initialize_networking_from_sockets(local, sockets, config.index, config.workers, hooks)
            .map_err(Failure::of)?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard)))
}

/// A socket to each other process. Each process calls those before it.
fn connect(config: &RuntimeConfig) -> Result<Vec<Option<TcpStream>>> {
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    let pause = |peer: usize, cause: &dyn ToString| {
        if Instant::now() < deadline {
            thread::sleep(RETRY_PAUSE);
            return Ok(());
        }
        let (address, cause) = (&config.peers[peer], cause.to_string());
        Err(Failure(format!("process {peer} at {address} did not join within a minute: {cause}")))
    };
    let own = &config.peers[config.index];
    let listener = TcpListener::bind(own)
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        .map_err(|error| Failure(format!("cannot listen on {own}: {error}")))?;
    let mut sockets: Vec<_> = config.peers.iter().map(|_| None).collect();
    while let Some(peer) =
        (0..sockets.len()).find(|&peer| peer != config.index && sockets[peer].is_none())
    {
        let socket = if peer < config.index {
            TcpStream::connect(&config.peers[peer])
        } else {
            listener.accept().map(|(socket, _)| socket)
        };
        match socket.and_then(|mut socket| Ok((greet(&mut socket, config)?, socket))) {
            Ok((greeting, socket)) => sockets[accept(&greeting, config)?] = Some(socket),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                pause(peer, &"it has not called")?
            }
            Err(error) => pause(peer, &error)?,
        }
    }
    Ok(sockets)
}

const GREETING_BYTES: usize = 128;

/// What all processes must agree on.
fn terms(config: &RuntimeConfig) -> String {
    let log = match (config.kafka, &config.data_dir) {
        (true, Some(_)) => "Kafka with a data directory",
        (true, None) => "Kafka",
        (false, _) => "the embedded log",
    };
    let (version, processes) = (env!("CARGO_PKG_VERSION"), config.peers.len());
    format!("freshet {version}, {processes} processes of {} workers, on {log}", config.workers)
}

fn greet(socket: &mut TcpStream, config: &RuntimeConfig) -> io::Result<String> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(GREETING_TIMEOUT))?;
    let greeting = format!("{}; {}", terms(config), config.index);
    socket.write_all(format!("{greeting:GREETING_BYTES$}").as_bytes())?;
    let mut theirs = [0; GREETING_BYTES];
    socket.read_exact(&mut theirs)?;
    socket.set_read_timeout(None)?;
    if !theirs.starts_with(b"freshet ") {
        return Err(io::Error::other("what answered is not Freshet"));
    }
    Ok(String::from_utf8_lossy(&theirs).trim_end().into())
}

/// The index of the process that sent the greeting.
fn accept(greeting: &str, config: &RuntimeConfig) -> Result<usize> {
    let ours = terms(config);
    let (theirs, index) = greeting.rsplit_once("; ").unwrap_or((greeting, ""));
    if theirs != ours {
        return Err(Failure(format!(
            "this process runs {ours}, but process {index} runs {theirs}"
        )));
    }
    let valid = |&peer: &usize| peer != config.index && peer < config.peers.len();
    index
        .parse()
        .ok()
        .filter(valid)
        .ok_or_else(|| Failure(format!("two processes have --index {index}")))
}
