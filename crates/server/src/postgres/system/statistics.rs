//! The persistent queries' metrics, as tables.

use freshet_engine::runtime::{Cause, QueryState, QueryStatus};
use rusqlite::{Connection, Result, params};

pub const TABLES: [&str; 2] = ["pg_stat_queries", "pg_stat_operators"];

pub fn fill(sqlite: &Connection, queries: &[QueryStatus]) -> Result<()> {
    let mut add_query = sqlite
        .prepare("INSERT INTO pg_stat_queries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    let mut add_operator =
        sqlite.prepare("INSERT INTO pg_stat_operators VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    for query in queries {
        let state = match query.state {
            QueryState::Running => "running",
            QueryState::Paused => "paused",
            QueryState::Failed(_) => "failed",
        };
        let late = query.set_aside.get(&Cause::Late).copied().unwrap_or(0);
        add_query.execute(params![
            query.id.0,
            state,
            query.rows_read as i64,
            query.rows_written as i64,
            query.lag as i64,
            query.input_watermark,
            query.output_watermark,
            query.oldest_work.unwrap_or(0),
            query.state_bytes as i64,
            query.open_windows as i64,
            late as i64,
            (query.set_aside.values().sum::<u64>() - late) as i64,
        ])?;
        for (stage, position) in query.stages.iter().zip(1..) {
            add_operator.execute(params![
                query.id.0,
                position,
                &*stage.name,
                stage.rows_in as i64,
                stage.rows_out as i64,
                stage.busy.as_micros() as i64,
                stage.state_bytes as i64,
            ])?;
        }
    }
    Ok(())
}
