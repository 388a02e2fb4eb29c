//! The `freshet` command.

mod args;
mod config;
mod demo;
mod failure;
mod output;
mod run;
mod script;
mod server;
mod shell;
mod terminal;
mod test;

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread::{self, JoinHandle};

use args::{Cli, Command};
use clap::CommandFactory;
use failure::{Exit, Failure, Result};

/// It also replaces `malloc`, which librdkafka calls for every message.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    hide_network_panics();
    let result = match Cli::from_arguments().command {
        Command::Run(args) => run::run(args),
        Command::Server(args) => server::server(*args),
        Command::Shell(args) => spawn_statements(move || shell::shell(args)).and_then(join),
        Command::Demo(args) => spawn_statements(move || demo::demo(args)).and_then(join),
        Command::User(args) => server::user(args),
        Command::Test(args) => spawn_statements(move || test::test(&args)).and_then(join),
        Command::Completions { shell } => completions(shell),
    };
    ExitCode::from(result.unwrap_or_else(Failure::report) as u8)
}

/// Planning recurses, as deeply as a statement may nest.
fn spawn_statements<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<JoinHandle<Result<T>>> {
    const STACK_BYTES: usize = 256 << 20;
    let thread = thread::Builder::new().name("statements".into()).stack_size(STACK_BYTES);
    thread.spawn(work).map_err(|why| Failure::failed(format_args!("cannot start a thread: {why}")))
}

fn join<T>(thread: JoinHandle<Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|_| Err(Failure::failed("a fault in Freshet stopped the script")))
}

/// Timely's threads panic when a peer goes away, which the runtime reports in its own words.
fn hide_network_panics() {
    let show = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        let signs = ["MergeQueue poisoned", "Send thread panic", "Recv thread panic"];
        if !signs.iter().any(|sign| message.contains(sign)) {
            show(panic);
        }
    }));
}

fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "freshet", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}
