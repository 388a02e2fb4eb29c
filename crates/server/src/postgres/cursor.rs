//! A result on its way to the client, in as many parts as the client asks for.

use std::rc::Rc;
use std::time::Duration;

use bytes::BufMut;
use freshet_data::{Datum, Field, Packer, Value, unpack};
use freshet_engine::runtime::{Polled, Rows};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::cancel::{Backend, Interrupt};
use super::fault::{Fault, Result, state};
use super::statement::Formats;
use super::text::Writer;
use super::wire::{Wire, with_length};
use super::{binary, copy};
use crate::Results;

/// How often a query that has no rows to show looks for a reason to end.
const TICK: Duration = Duration::from_millis(200);

/// A result's columns, with the writer of each.
pub struct Shape {
    pub fields: Vec<Field>,
    writers: Vec<Writer>,
}

impl Shape {
    pub fn new(fields: Vec<Field>) -> Rc<Self> {
        Rc::new(Self { writers: fields.iter().map(|f| Writer::new(&f.ty)).collect(), fields })
    }
}

pub struct Cursor {
    shape: Rc<Shape>,
    source: Source,
    /// Packed rows that were not asked for yet, from `sent` on.
    held: Vec<u8>,
    sent: usize,
    has_warned: bool,
}

pub enum Source {
    Rows(Box<Rows>),
    /// A push query or `PRINT`, which need not end by itself.
    Live(Box<Results>),
    Ended,
}

#[derive(Clone, Copy)]
pub enum Layout<'a> {
    Rows(Formats<'a>),
    Copy(&'a copy::Options),
}

/// Where rows go, and what may stop them.
pub struct Delivery<'a> {
    pub wire: &'a mut Wire,
    pub backend: &'a Backend,
    pub interrupt: Interrupt,
    pub layout: Layout<'a>,
}

impl Cursor {
    pub fn new(shape: Rc<Shape>, source: Source) -> Self {
        Self { shape, source, held: Vec::new(), sent: 0, has_warned: false }
    }

    pub fn of_rows(fields: Vec<Field>, rows: &[Vec<Value>]) -> Self {
        let mut cursor = Self::new(Shape::new(fields), Source::Ended);
        Packer::row(&mut cursor.held).extend(rows.iter().flatten().map(Value::datum));
        cursor
    }

    pub fn shape(&self) -> Rc<Shape> {
        Rc::clone(&self.shape)
    }

    pub fn columns(&self) -> &[Field] {
        &self.shape.fields
    }

    pub fn is_live(&self) -> bool {
        matches!(self.source, Source::Live(_))
    }

    pub fn has_ended(&self) -> bool {
        self.sent == self.held.len() && matches!(self.source, Source::Ended)
    }

    /// Sends at most `most` rows and counts them. Unless all are asked for, a live cursor waits for
    /// the first row only.
    pub fn deliver(&mut self, most: u64, to: &mut Delivery) -> Result<u64> {
        let (width, mut count) = (self.shape.fields.len(), 0);
        while count < most && self.sent < self.held.len() {
            let mut datums = unpack(&self.held[self.sent..]);
            to.row(datums.by_ref().take(width), &self.shape)?;
            (self.sent, count) = (self.held.len() - datums.rest().len(), count + 1);
        }
        let mut patience = Duration::ZERO;
        while count < most && !matches!(self.source, Source::Ended) {
            (self.held, self.sent) = (Vec::new(), 0);
            let mut warning = None;
            let mut emit = |datums: &mut dyn Iterator<Item = Datum<'_>>| -> Result<()> {
                if count == most {
                    Packer::row(&mut self.held).extend(datums);
                    return Ok(());
                }
                count += 1;
                to.row(datums, &self.shape)
            };
            let has_news = self.source.poll(patience, width, &mut emit, &mut warning)?;
            if let Some(warning) = warning.filter(|_| !self.has_warned) {
                to.wire.send(&Fault::new(state::WARNING, warning).notice());
                self.has_warned = true;
            }
            if has_news {
                patience = Duration::ZERO;
            } else if self.is_live() && count > 0 && most < u64::MAX {
                break;
            } else {
                to.pause()?;
                if patience == TICK {
                    to.wire.check_presence()?;
                }
                patience = TICK;
            }
        }
        Ok(count)
    }
}

type Emit<'a> = dyn FnMut(&mut dyn Iterator<Item = Datum<'_>>) -> Result<()> + 'a;

impl Source {
    /// False if nothing happened in time. A column beyond the query's says whether a row is deleted.
    fn poll(
        &mut self,
        patience: Duration,
        width: usize,
        emit: &mut Emit,
        warning: &mut Option<String>,
    ) -> Result<bool> {
        match self {
            Self::Rows(rows) => {
                let polled = rows.poll(patience)?;
                *warning = rows.warning();
                match polled {
                    Polled::Rows(batch) => {
                        batch.iter().try_for_each(|row| emit(&mut row.datums()))?
                    }
                    Polled::Pending => return Ok(false),
                    Polled::Ended => *self = Self::Ended,
                }
            }
            Self::Live(results) => {
                let shown = results.fields.len();
                match Handle::current().block_on(timeout(patience, results.next())) {
                    Ok(Ok(Some(batch))) => batch.iter().try_for_each(|row| {
                        let mark = Datum::Bool(row.deleted);
                        emit(&mut row.datums().take(shown).chain([mark]).take(width))
                    })?,
                    Ok(Ok(None)) => *self = Self::Ended,
                    Ok(Err(error)) => return Err(error.into()),
                    Err(_) => return Ok(false),
                }
            }
            Self::Ended => {}
        }
        Ok(true)
    }
}

impl Delivery<'_> {
    fn row<'d>(&mut self, datums: impl Iterator<Item = Datum<'d>>, shape: &Shape) -> Result<()> {
        let values = datums.zip(&shape.writers);
        match self.layout {
            Layout::Copy(options) => {
                self.wire.send_with(b'd', |out| options.write_row(values, out))
            }
            Layout::Rows(formats) => self.wire.send_with(b'D', |out| {
                out.put_u16(shape.writers.len() as u16);
                for (index, (datum, writer)) in values.enumerate() {
                    match (datum, formats.is_binary(index)) {
                        (Datum::Null, _) => out.put_i32(binary::NULL_LENGTH),
                        (_, true) => with_length(out, 0, |out| binary::write(datum, writer, out)),
                        (_, false) => with_length(out, 0, |out| writer.write(datum, out)),
                    }
                }
            }),
        }
        if self.wire.is_full() { self.pause() } else { Ok(()) }
    }

    fn pause(&mut self) -> Result<()> {
        self.wire.flush()?;
        self.backend.check_server()?;
        self.interrupt.check()
    }
}
