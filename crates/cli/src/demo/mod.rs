//! `freshet demo`: a server with an invented shop, which keeps nothing when it stops.

mod traffic;

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use clap::Args;
use freshet_engine::{Config, Engine};
use freshet_server::{Endpoint, Limits, Users};
use traffic::{TICK_MILLIS, Traffic};

use crate::failure::{Exit, Failure, Result};
use crate::server::stop_on_signals;

const SHOP: &str = include_str!("shop.sql");
/// So that the charts are full from the start.
const HISTORY_MILLIS: i64 = 185_000;
const ORDERS_PER_SECOND: u32 = 40;

#[derive(Args)]
pub struct DemoArgs {
    /// Where the console and the REST API are served. Port 0 takes any that is free
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8088")]
    listen: String,
    /// Where the Postgres protocol is served
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5488")]
    pg_listen: String,
}

pub fn demo(DemoArgs { listen, pg_listen }: DemoArgs) -> Result<Exit> {
    let endpoint = Endpoint::bind(freshet_server::Config {
        listen,
        pg_listen,
        users: Users::default(),
        tls: None,
        files: None,
        hosts: Vec::new(),
        limits: Limits {
            connections: 256,
            push_queries: 256,
            query_time: Duration::from_secs(60),
            query_bytes: 1 << 30,
            client_patience: Duration::from_secs(60),
        },
    })?;
    stop_on_signals(endpoint.stopper())?;
    let engine = Engine::open(Config { follow: true, ..Config::default() })?;
    let mut session = engine.session();
    freshet_sql::split(SHOP).try_for_each(|statement| session.execute(statement).map(drop))?;

    let mut time = engine.runtime().now() - HISTORY_MILLIS;
    let mut traffic =
        Traffic::open(&**engine.log(), ORDERS_PER_SECOND, time).map_err(Failure::failed)?;
    catch_up(&mut traffic, &mut time, &engine)?;
    engine.follow()?;
    writeln!(
        io::stdout(),
        "The shop is open, and its sales are moving:\n\n    http://{}/\n\nCtrl-C stops it.",
        endpoint.http_address()?
    )?;

    let ((running, stopped), stopper) = (mpsc::channel(), endpoint.stopper());
    let own = engine.clone();
    let shop =
        thread::spawn(move || trade(traffic, time, &own, &stopped).inspect_err(|_| stopper.stop()));
    let served = endpoint.serve(engine.clone());
    drop(running);
    crate::join(shop)?;
    served.map_err(Failure::failed)?;
    engine.runtime().close()?;
    Ok(Exit::Done)
}

fn trade(
    mut traffic: Traffic,
    mut time: i64,
    engine: &Engine,
    stopped: &Receiver<()>,
) -> Result<()> {
    let tick = Duration::from_millis(TICK_MILLIS as u64);
    while stopped.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
        catch_up(&mut traffic, &mut time, engine)?;
    }
    Ok(())
}

/// After the machine has slept, only what the charts can show is made up for.
fn catch_up(traffic: &mut Traffic, time: &mut i64, engine: &Engine) -> Result<()> {
    let now = engine.runtime().now();
    *time = (*time).max(now - HISTORY_MILLIS);
    while *time + TICK_MILLIS <= now {
        *time += TICK_MILLIS;
        traffic.tick(*time).map_err(Failure::failed)?;
    }
    traffic.commit().map_err(Failure::failed)
}
