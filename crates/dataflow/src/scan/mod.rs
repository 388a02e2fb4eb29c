//! Reading a collection's chunks.
//!
//! Filters and projections get no operator of their own: the operator that consumes their result
//! runs them on each row as it unpacks it.

mod code;
mod program;
mod steps;

use std::rc::Rc;
use std::sync::Arc;

use code::{Code, compile};
use freshet_data::{Datum, Field, unpack_into};
use freshet_expr::Context;
pub use program::{Op, Pick, Program};
use steps::{Failure, Run};

use crate::fault::Cause;
use crate::rows::{Chunk, Stamp};
use crate::stage::Site;

/// One row of a collection.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub row: &'a [Datum<'a>],
    /// Zero for a record with a null value.
    pub diff: i64,
    pub stamp: &'a Stamp,
    pub headers: &'a [u8],
}

/// Why an operator did not take a row.
pub struct Rejection(pub Cause, pub String);

pub type Taken = Result<(), Rejection>;

pub struct Scan {
    program: Program,
    code: Vec<(usize, Code)>,
    /// The layout that `code` is set to read.
    decoded: Option<Arc<[usize]>>,
    fields: Arc<[Field]>,
    context: Context,
    /// Always empty; kept for its allocation.
    stack: Vec<Datum<'static>>,
    failures: Vec<Failure>,
    site: Rc<Site>,
    keeps_null_values: bool,
}

/// Reuses a vector's allocation for values with another lifetime.
#[inline]
pub fn recycle<'b>(mut datums: Vec<Datum<'_>>) -> Vec<Datum<'b>> {
    datums.clear();
    datums.into_iter().map(|_| Datum::Null).collect()
}

impl Scan {
    pub fn new(program: Program, site: &Rc<Site>) -> Self {
        let mut context = Context::default();
        context.set_seed(site.next_seed());
        Self {
            code: compile(&program.ops, None),
            fields: Arc::clone(&program.fields),
            program,
            decoded: None,
            context,
            stack: Vec::new(),
            failures: Vec::new(),
            site: Rc::clone(site),
            keeps_null_values: false,
        }
    }

    /// Passes on records with a null value too.
    pub fn with_null_values(self) -> Self {
        Self { keeps_null_values: true, ..self }
    }

    /// Gives `take` each resulting row. One that fails a step, or that it rejects, is set aside.
    #[inline]
    pub fn each(&mut self, chunk: &Chunk, mut take: impl FnMut(Update<'_>) -> Taken) {
        self.prepare(chunk);
        for index in 0..chunk.len() {
            self.row(chunk, index, &mut take);
        }
    }

    /// Must come before [`row`](Self::row) is used on a chunk.
    pub fn prepare(&mut self, chunk: &Chunk) {
        self.context.set_now(self.site.epoch().now);
        if chunk.decoded.is_none() && self.decoded.is_none() || chunk.decoded == self.decoded {
            return;
        }
        // A source decodes what all its readers need, which changes as they come and go.
        self.code = compile(&self.program.ops, chunk.decoded.as_deref());
        let all = &self.program.fields;
        self.fields = match &chunk.decoded {
            Some(decoded) => decoded.iter().map(|&field| all[field].clone()).collect(),
            None => Arc::clone(all),
        };
        self.decoded.clone_from(&chunk.decoded);
    }

    /// As [`each`](Self::each) for one row of the chunk. Tells whether any row resulted.
    #[inline]
    pub fn row(
        &mut self,
        chunk: &Chunk,
        index: usize,
        take: impl FnMut(Update<'_>) -> Taken,
    ) -> bool {
        let row = chunk.get(index);
        let (stamp, headers) = (chunk.stamps.get(index), chunk.stamps.headers(index));
        // A retraction fails exactly when the row did, which has been reported.
        self.packed([row.bytes, &[]], row.diff, stamp, headers, row.diff >= 0, take)
    }

    /// Runs the steps on a packed row that is given in two parts.
    #[inline]
    pub fn packed(
        &mut self,
        parts: [&[u8]; 2],
        diff: i64,
        stamp: &Stamp,
        headers: &[u8],
        reports: bool,
        mut take: impl FnMut(Update<'_>) -> Taken,
    ) -> bool {
        if diff == 0 && !self.keeps_null_values {
            return false;
        }
        let mut rejections = Vec::new();
        let made = self.run(parts, diff == 0, stamp, &mut |row, stamp| {
            if let Err(rejection) = take(Update { row, diff, stamp, headers }) {
                rejections.push(rejection);
            }
        });
        if !self.failures.is_empty() || !rejections.is_empty() || self.context.has_notes() {
            self.report(parts, stamp, rejections, reports && diff != 0);
        }
        made
    }

    #[inline]
    fn run(
        &mut self,
        parts: [&[u8]; 2],
        null_value: bool,
        stamp: &Stamp,
        emit: &mut dyn FnMut(&[Datum<'_>], &Stamp),
    ) -> bool {
        self.context.begin_row(&stamp.position);
        let mut stamp = *stamp;
        let mut stack = recycle(std::mem::take(&mut self.stack));
        for part in parts {
            unpack_into(part, &mut stack);
        }
        if self.program.timed {
            stamp.time =
                stack.pop().and_then(Datum::int).expect("an arranged row ends with a time");
        }
        let (code, context, failures) = (&self.code, &self.context, &mut self.failures);
        let site = &self.site;
        let mut run = Run { code, context, site, stack: &mut stack, failures, null_value, made: 0 };
        run.from(0, 0, &mut stamp, emit);
        let made = run.made > 0;
        self.stack = recycle(stack);
        made
    }

    #[cold]
    fn report(
        &mut self,
        parts: [&[u8]; 2],
        stamp: &Stamp,
        rejections: Vec<Rejection>,
        reports: bool,
    ) {
        let own = self.failures.drain(..).filter(|failure| failure.op >= self.program.inherited);
        let noted = self.context.take_notes().into_iter();
        let all = (own.map(|failure| Rejection(failure.cause, failure.reason)))
            .chain(noted.map(|error| Rejection(Cause::Expression, error.to_string())))
            .chain(rejections);
        for rejection in all.filter(|_| reports) {
            self.site.reject(rejection, stamp, &parts.concat(), &self.fields);
        }
    }
}
