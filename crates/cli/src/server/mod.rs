//! `freshet server`, and the users that it admits.

mod args;
mod host;
mod user;

use std::io::IsTerminal;
use std::thread;
use std::time::Duration;

pub use args::{ServerArgs, UserArgs};
use freshet_engine::{Config, Engine, Outcome, Session, Topics};
use freshet_server::{Endpoint, Limits, SetupError, Stopper, Tls, Users};
use freshet_sql::Catalog;
use freshet_sql::ast::{DashboardAction, Statement};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
pub use user::user;

use crate::failure::{Exit, Failure, Result};
use crate::script::Script;
use crate::{join, spawn_statements};

const DATA_DIR: &str = "freshet-data";
/// In the data directory.
const USERS_FILE: &str = "users.json";

pub fn server(args: ServerArgs) -> Result<Exit> {
    start_logging(args.log_level);
    let ServerArgs { listen, pg_listen, script, engine, access, limits, cluster, .. } = args;
    let mut config = Config { follow: true, ..engine.config()? };
    let data_dir = config.data_dir.get_or_insert_with(|| DATA_DIR.into());
    let users = Users::load(access.users.as_ref().unwrap_or(&data_dir.join(USERS_FILE)))?;
    if let Some(path) = access.users.as_ref().filter(|_| users.is_empty()) {
        return Err(Failure::usage(format_args!("there are no users in {}", path.display())));
    }
    let tls =
        access.tls_cert.map(|cert| Tls::load(&cert, access.tls_key.as_ref().unwrap_or(&cert)));
    let script = script.as_deref().map(Script::read).transpose()?;
    let on = |is_on| if is_on { "on" } else { "off" }.to_owned();
    let terms = vec![("login", on(!users.is_empty())), ("TLS", on(tls.is_some()))];
    // Each connection and each partition takes a file descriptor, and many systems start at 1,024.
    raise_file_limit();
    let endpoint = Endpoint::bind(freshet_server::Config {
        listen,
        pg_listen,
        users,
        tls: tls.transpose()?,
        files: access.files,
        hosts: access.allow_host,
        limits: Limits {
            connections: limits.max_connections as usize,
            push_queries: limits.max_push_queries as usize,
            query_time: Duration::from_secs(limits.query_timeout.into()),
            query_bytes: (limits.query_memory as usize) << 20,
            client_patience: Duration::from_secs(limits.client_timeout.into()),
        },
    })?;
    if matches!(config.topics, Topics::Kafka(_)) {
        stop_on_signals(endpoint.stopper())?;
        host::serve(config, endpoint, script, cluster, terms)?;
    } else {
        let engine = Engine::open(config)?;
        stop_on_signals(endpoint.stopper())?;
        let own = engine.clone();
        join(spawn_statements(move || prepare(&own, script.as_ref()))?)?;
        endpoint.serve(engine.clone()).map_err(Failure::failed)?;
        engine.runtime().close()?;
    }
    tracing::info!("stopped");
    Ok(Exit::Done)
}

/// Makes an engine that has recovered ready for clients.
fn prepare(engine: &Engine, script: Option<&Script>) -> Result<()> {
    if let Some(script) = script {
        let recovered = engine.catalog().clone();
        run_script(&mut engine.session(), script, &recovered)?;
    }
    Ok(engine.follow()?)
}

fn run_script(session: &mut Session, script: &Script, recovered: &Catalog) -> Result<()> {
    let outer = session.set_directory(script.directory()?);
    for text in script.statements() {
        let blame = |error| script.blame(text, error);
        let statement = session.parse(text).map_err(blame)?;
        if matches!(statement, Statement::Query(_) | Statement::Print { .. }) {
            let why = "nobody would see the rows of a query in a server's script";
            let error = freshet_sql::Error::new(freshet_sql::Code::InvalidStatement, why);
            return Err(blame(error.hint("Send it from a client.").into()));
        }
        if has_run(&statement, text.text, recovered) {
            continue;
        }
        match session.execute_parsed(&statement, text).map_err(blame)? {
            Outcome::RunScript(path) => {
                run_script(session, &script.include(text, &path)?, recovered)?
            }
            Outcome::Done(done) => tracing::info!(result = done.message, "executed"),
            _ => {}
        }
    }
    session.set_directory(outer);
    Ok(())
}

/// Whether the catalog that the server started with shows a statement's effect.
fn has_run(statement: &Statement, text: &str, recovered: &Catalog) -> bool {
    match statement {
        Statement::InsertValues { target, .. } => recovered.find(&target.name).is_some(),
        Statement::Dashboard(about) => {
            let found = recovered.dashboards().get(&about.name.name);
            found.is_some_and(|dashboard| match about.action {
                DashboardAction::Create { .. } => dashboard.statement == text,
                _ => true,
            })
        }
        Statement::CreateFunction(_) => recovered.functions().any(|old| old.statement == text),
        Statement::CreateType { name, .. } => recovered.types().contains_key(&name.name),
        _ => {
            recovered.entries().any(|entry| entry.statement == text)
                || recovered.queries().iter().any(|query| query.statement == text)
        }
    }
}

/// Text for a person at a terminal; otherwise one JSON object a line.
fn start_logging(level: tracing::Level) {
    use tracing_subscriber::prelude::*;
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = match std::io::stderr().is_terminal() {
        true => layer.boxed(),
        false => layer.json().flatten_event(true).boxed(),
    };
    // Libraries' own logs may show headers, and with them credentials.
    let own = tracing_subscriber::filter::Targets::new().with_target("freshet", level);
    tracing_subscriber::registry().with(layer).with(own).init();
}

fn raise_file_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// The first signal stops the server cleanly, and the second at once.
pub fn stop_on_signals(stopper: Stopper) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])
        .map_err(|why| Failure::failed(format_args!("cannot handle signals: {why}")))?;
    thread::spawn(move || {
        signals.forever().next();
        tracing::info!("stopping");
        stopper.stop();
        signals.forever().next().map(signal_hook::low_level::emulate_default_handler)
    });
    Ok(())
}

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        Self::failed(error)
    }
}
