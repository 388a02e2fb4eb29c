//! One result at a time on standard output, until it ends or Ctrl-C is pressed.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use freshet_data::{Datum, Field};
use signal_hook::consts::SIGINT;

use super::live::LiveTable;
use crate::failure::{Failure, Result};
use crate::output::{self, Format, Printer};
use crate::terminal;

/// How soon Ctrl-C is noticed, and how often a table is drawn again.
pub const TICK: Duration = Duration::from_millis(100);

pub struct Screen {
    cancelled: Arc<AtomicBool>,
    /// In lines, if tables can be drawn in place.
    height: Option<usize>,
    shown: Option<Shown>,
}

enum Shown {
    Scrolling { printer: Printer, fields: Vec<Field>, marks_deletions: bool, is_push: bool },
    InPlace(LiveTable),
}

impl Screen {
    /// From now on, Ctrl-C cancels a statement, and a second one ends the process.
    pub fn new() -> Result<Self> {
        let cancelled = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&cancelled))
            .and_then(|_| signal_hook::flag::register(SIGINT, Arc::clone(&cancelled)))
            .map_err(|why| Failure::failed(format_args!("cannot handle signals: {why}")))?;
        Ok(Self { cancelled, height: None, shown: None })
    }

    /// Before each input.
    pub fn prepare(&mut self, height: Option<usize>) {
        self.cancelled.store(false, Ordering::Relaxed);
        self.height = height.filter(|_| io::stdout().is_terminal() && terminal::is_interactive());
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn draws_in_place(&self) -> bool {
        self.height.is_some()
    }

    pub fn message(&self, text: &str) -> Result<()> {
        let lines = text.lines().map(|line| terminal::printable(line) + "\n");
        output::print(&mut lines.collect::<String>().into_bytes())
    }

    /// `key` has the columns that tell apart the rows of a table that is being followed.
    pub fn begin(
        &mut self,
        fields: &[Field],
        is_push: bool,
        key: Option<Vec<usize>>,
    ) -> Result<()> {
        self.end(true)?;
        self.shown = Some(match key.zip(self.height) {
            Some((key, height)) => Shown::InPlace(LiveTable::new(fields, key, height)),
            None => Shown::scrolling(fields.to_vec(), false, is_push)?,
        });
        Ok(())
    }

    pub fn row<'a>(
        &mut self,
        datums: impl Iterator<Item = Datum<'a>>,
        deleted: bool,
    ) -> Result<()> {
        // The column that marks deletions comes with the first of them.
        if let Some(Shown::Scrolling { printer, fields, marks_deletions: false, is_push }) =
            self.shown.as_mut().filter(|_| deleted)
        {
            printer.flush()?;
            self.shown = Some(Shown::scrolling(std::mem::take(fields), true, *is_push)?);
        }
        match &mut self.shown {
            Some(Shown::Scrolling { printer, .. }) => {
                printer.rows([(datums, deleted)].into_iter())?
            }
            Some(Shown::InPlace(table)) => table.apply(&datums.collect::<Vec<_>>(), deleted),
            None => {}
        }
        Ok(())
    }

    /// Shows a push query's rows so far.
    pub fn refresh(&mut self) -> Result<()> {
        match &mut self.shown {
            Some(Shown::Scrolling { printer, is_push: true, .. }) => printer.flush(),
            Some(Shown::InPlace(table)) => table.draw(),
            _ => Ok(()),
        }
    }

    pub fn end(&mut self, succeeded: bool) -> Result<()> {
        let is_cut = self.is_cancelled();
        if is_cut && self.draws_in_place() {
            // The terminal has echoed `^C`.
            output::print(&mut b"\r\x1b[K".to_vec())?;
        }
        match self.shown.take() {
            Some(Shown::Scrolling { mut printer, .. }) if !succeeded => printer.flush(),
            Some(Shown::Scrolling { printer, is_push, .. }) => printer.finish(is_cut && !is_push),
            Some(Shown::InPlace(table)) => table.finish(),
            None => Ok(()),
        }
    }
}

impl Shown {
    fn scrolling(fields: Vec<Field>, marks_deletions: bool, is_push: bool) -> Result<Self> {
        let printer = Printer::new(Format::Table, &fields, marks_deletions)?;
        Ok(Self::Scrolling { printer, fields, marks_deletions, is_push })
    }
}
