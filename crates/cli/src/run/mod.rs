//! `freshet run`: one thread runs the statements, while this one watches the engine and the user.

mod progress;
mod statements;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use freshet_engine::runtime::{QueryState, Status};
use freshet_engine::{Config, Engine};
use progress::Reporter;
pub use progress::set_aside;
use signal_hook::consts::{SIGINT, SIGTERM};
use statements::Runner;

use crate::args::RunArgs;
use crate::failure::{Exit, Failure, Result};
use crate::script::Script;
use crate::{join, spawn_statements, terminal};

/// How soon a signal is noticed.
const TICK: Duration = Duration::from_millis(50);

pub fn run(RunArgs { script, follow, format, engine }: RunArgs) -> Result<Exit> {
    let config = Config { follow, ..engine.config()? };
    if config.index > 0 {
        Engine::serve(&config)?;
        return Ok(Exit::Done);
    }
    let script = Script::read(&script)?;
    let engine = Engine::open(config)?;
    let (mut reporter, stop) = (Reporter::new(), stop_on_signals()?);

    let (running, ended) = mpsc::channel::<()>();
    let runner = Runner::new(engine.session(), format, Arc::clone(&stop));
    let statements = spawn_statements(move || {
        let _running = running;
        runner.run(&script)
    })?;
    let has_ended = |patience| ended.recv_timeout(patience) == Err(RecvTimeoutError::Disconnected);
    while !has_ended(TICK) && !stop.load(Ordering::Relaxed) {
        if reporter.is_due() {
            // Closing the engine tells what has failed.
            match engine.runtime().status() {
                Ok(status) if !(follow && has_failed(&status)) => reporter.progress(&status),
                _ => stop.store(true, Ordering::Relaxed),
            }
        }
    }

    let stopped = stop.load(Ordering::Relaxed);
    let closed = engine.runtime().close();
    let result = if stopped {
        // It lets go of the engine, and so of any temporary files, unless it is stuck printing.
        has_ended(Duration::from_secs(1));
        Ok(None)
    } else {
        join(statements)
    };
    terminal::clear_line();
    match (result, closed) {
        (Ok(_) | Err(Failure::ClosedPipe), Err(failure)) => Err(failure.into()),
        (Err(failure @ Failure::Error { .. }), closed) => {
            closed.iter().for_each(|status| reporter.warnings(status));
            Err(failure)
        }
        (result, Ok(status)) => {
            if let Ok(progress) = result {
                reporter.totals(progress.unwrap_or(status.progress));
            }
            reporter.warnings(&status);
            if stopped && !follow {
                return Err(Failure::failed("interrupted; what had been read is committed"));
            }
            Ok(if status.set_aside.total() > 0 { Exit::SetAside } else { Exit::Done })
        }
    }
}

fn has_failed(status: &Status) -> bool {
    status.queries.iter().any(|query| matches!(query.state, QueryState::Failed(_)))
}

/// The first signal raises the flag, and the second ends the process.
fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&stop))
            .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&stop)))
            .map_err(|why| Failure::failed(format_args!("cannot handle signals: {why}")))?;
    }
    Ok(stop)
}
