//! Starting and ending a process's threads.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use freshet_dataflow::{Abandoned, limit_state_memory};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Config, Hooks};

use super::committer::{Committer, Work};
use super::coordinator::Event;
use super::network::{self, Lines};
use super::process::{Mailbox, Process};
use super::store::Store;
use super::{Failure, Result, RuntimeConfig, worker};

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
        process.lines.release();
        drop(process.committer.send(Work::Stop));
        drop(self.committer.map(JoinHandle::join));
        if process.failure().is_some() {
            // The peers may never answer.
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
    let lines = config.seat.as_ref().map(|seat| Arc::clone(&seat.lines)).unwrap_or_default();
    let (allocators, network) = allocators(&config, &lines)?;
    let (senders, inboxes): (Vec<_>, Vec<_>) = (0..config.workers).map(|_| mpsc::channel()).unzip();
    let mailboxes = senders.into_iter().map(|sender| Mailbox { sender, thread: OnceLock::new() });
    let (committer, work) = mpsc::channel();
    let process =
        Arc::new(Process::new(config, store, lines, mailboxes.collect(), committer, coordinator));
    process.lines.attach(&process);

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

fn allocators(
    config: &RuntimeConfig,
    lines: &Arc<Lines>,
) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
    if config.peers.len() < 2 {
        let alone =
            if config.workers == 1 { Config::Thread } else { Config::Process(config.workers) };
        return alone.try_build().map_err(Failure);
    }
    // Timely's own connecting prints to stdout, where results go, and never gives up.
    let sockets = network::connect(config, lines)?;
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(config.workers, hooks.refill.clone(), None);
    let (builders, guard) =
        initialize_networking_from_sockets(local, sockets, config.index, config.workers, hooks)
            .map_err(Failure::of)?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard)))
}
