//! How far a run has come, on standard error.

use std::collections::HashSet;
use std::fmt::Write;
use std::time::{Duration, Instant};

use freshet_dataflow::Cause;
use freshet_engine::runtime::{Progress, SetAside, Status};

use crate::terminal::{self, count, printable};

pub struct Reporter {
    started: Instant,
    interactive: bool,
    /// When the status was last looked at, and what had been read by then.
    last: (Instant, Progress),
    told: HashSet<String>,
}

impl Reporter {
    pub fn new() -> Self {
        let started = Instant::now();
        let interactive = terminal::is_interactive();
        Self { started, interactive, last: (started, Progress::default()), told: HashSet::new() }
    }

    pub fn is_due(&self) -> bool {
        self.last.0.elapsed() >= Duration::from_millis(if self.interactive { 500 } else { 3000 })
    }

    pub fn progress(&mut self, status: &Status) {
        self.notices(status);
        let (now, progress) = (Instant::now(), status.progress);
        let (then, before) = std::mem::replace(&mut self.last, (now, progress));
        let seconds = (now - then).as_secs_f64();
        let rows = progress.rows_read.saturating_sub(before.rows_read);
        let rate = count((rows as f64 / seconds) as u64, "row");
        let mut line = format!("Read {}, {rate} a second", count(progress.rows_read, "row"));
        if progress.bytes_left > 0 {
            _ = write!(line, "; {:.1} MB left", progress.bytes_left as f64 / 1e6);
        }
        if progress.records_left > 0 {
            _ = write!(line, "; {} left", count(progress.records_left, "record"));
        }
        if status.set_aside.total() > 0 {
            _ = write!(line, "; {} set aside", count(status.set_aside.total(), "record"));
        }
        if self.interactive {
            terminal::show_line(&line);
        } else if rows > 0 || progress.bytes_left + progress.records_left > 0 {
            terminal::say(&line);
        }
    }

    /// Tells each notice once.
    fn notices(&mut self, status: &Status) {
        for notice in &status.notices {
            if self.told.insert(notice.clone()) {
                terminal::say(&format!("note: {}", printable(notice)));
            }
        }
    }

    pub fn totals(&self, Progress { rows_read, rows_written, .. }: Progress) {
        let (read, written) = (count(rows_read, "row"), count(rows_written, "row"));
        let seconds = self.started.elapsed().as_secs_f64();
        terminal::say(&format!("Read {read} and wrote {written} in {seconds:.2} s."));
    }

    /// What the results lack, and why.
    pub fn warnings(&mut self, status: &Status) {
        self.notices(status);
        let queries = status.queries.iter().map(|query| (query.id.0.as_str(), query.open_windows));
        let queries = queries.chain([("SELECT", status.unanswered_windows)]);
        for (query, open) in queries.filter(|(_, open)| *open > 0) {
            terminal::say(&format!(
                "note: {} left {} open. A window closes once a later record arrives, past its end \
                 and its GRACE PERIOD; IDLE_TIMEOUT on the source lets the clock close it.",
                printable(query),
                count(open, "window"),
            ));
        }
        set_aside(&status.set_aside);
        let undecodable = status.set_aside.counts.get(&Cause::Undecodable);
        if undecodable.is_some_and(|&count| count > 0 && count >= status.progress.rows_read) {
            terminal::say("hint: No record could be read. Check the source's formats and types.");
        }
    }
}

pub fn set_aside(records: &SetAside) {
    const QUOTED_CHARS: usize = 200;
    if records.total() == 0 {
        return;
    }
    let causes: Vec<_> =
        records.counts.iter().map(|(cause, number)| format!("{number} {}", cause.name())).collect();
    let total = count(records.total(), "record");
    let mut text = format!("warning: set aside {total} ({})\n", causes.join(", "));
    for record in &records.examples {
        let place = Some(&record.place).filter(|place| !place.is_empty());
        let parts = [place, record.query.as_ref(), Some(&record.reason)];
        let parts: Vec<_> = parts.into_iter().flatten().map(|part| printable(part)).collect();
        _ = writeln!(text, "  {}", parts.join(": "));
        let quoted = &record.content[..record.content.floor_char_boundary(QUOTED_CHARS)];
        if !quoted.is_empty() {
            let more = if quoted.len() < record.content.len() { "…" } else { "" };
            _ = writeln!(text, "    {}{more}", printable(quoted));
        }
    }
    let topic = printable(&records.topic);
    _ = write!(
        text,
        "  To list all, end the script with SELECT * FROM KSQL_PROCESSING_LOG; (topic {topic})"
    );
    terminal::say(&text);
}
