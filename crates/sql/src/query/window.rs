//! The `WINDOW`, `WITHIN` and `EMIT` clauses: their limits and defaults.

use freshet_expr::datetime::Zone;
use freshet_plan::{
    Cadence, CalendarUnit, Emit, Join, JoinKind, Millis, Node, Plan, StreamJoin, Unmatched, Window,
    WindowShape, WindowedKey,
};

use super::scope::Scope;
use super::{Binder, invalid};
use crate::ast::{self, Extent, Spanned, WindowKind};
use crate::{Code, Error, Result, Span};

const DAY: Millis = 86_400_000;
/// The grace of a result that cannot be corrected later.
const FINAL_GRACE: Millis = 5_000;
/// Keeps every sum of a few durations and an event time far from overflow.
const MAX_YEARS: i64 = 1_000;
const MAX_WINDOWS_PER_ROW: u64 = 100_000;

impl Binder<'_> {
    pub(super) fn window(
        &self,
        written: &ast::Window,
        emit: Emit,
        scope: &Scope,
    ) -> Result<Window> {
        let shape = shape(self, written, scope)?;
        let length = length(&shape);
        let stated = written.grace.as_ref().map(|grace| duration(grace.value, grace.span));
        let stated = stated.transpose()?;
        let mut grace = stated.unwrap_or_else(|| self.default_grace(length, emit == Emit::Final));
        if let Some(Spanned { value: retention, span }) = written.retention {
            if duration(retention, span)? < length + stated.unwrap_or(0) {
                return Err(invalid("RETENTION ends before the window closes", span)
                    .hint("Make it at least the window's size plus its grace period."));
            }
            grace = grace.min(retention - length);
        }
        Ok(Window { shape, grace, retention: written.retention.as_ref().map(|kept| kept.value) })
    }

    pub(super) fn stream_join(
        &self,
        join: Join,
        within: &Spanned<ast::Within>,
    ) -> Result<StreamJoin> {
        let mut before = duration(within.value.before, within.span)?;
        let mut after = duration(within.value.after, within.span)?;
        let stated = within.value.grace.map(|grace| duration(grace, within.span)).transpose()?;
        if self.ksqldb() && join.kind == JoinKind::Right {
            // ksqlDB swaps the inputs of a right join, but not its bounds.
            std::mem::swap(&mut before, &mut after);
        }
        let outer = join.kind != JoinKind::Inner;
        let at_once = outer && self.ksqldb() && stated.is_none();
        let grace = stated.unwrap_or_else(|| self.default_grace(before + after, outer && !at_once));
        let unmatched = if at_once { Unmatched::AtOnce } else { Unmatched::WhenClosed };
        Ok(StreamJoin { join, before, after, grace, unmatched })
    }

    fn default_grace(&self, length: Millis, is_final: bool) -> Millis {
        match (is_final, self.ksqldb()) {
            (true, true) => 0,
            (true, false) => FINAL_GRACE,
            (false, true) => (DAY - length).max(0),
            // ksqlDB's day runs from a window's start, which would leave a long window no grace.
            (false, false) => (DAY - length).max(length.min(DAY)),
        }
    }
}

fn length(shape: &WindowShape) -> Millis {
    match *shape {
        WindowShape::Hopping { size, .. } | WindowShape::Sliding { size } => size,
        WindowShape::Session { gap } => gap,
        WindowShape::Calendar { count, unit, .. } => count * longest(unit),
        WindowShape::Count { .. } => 0,
        WindowShape::Custom(ref custom) => custom.longest,
    }
}

/// How far a plan's results can trail its input in event time, since they wait for a watermark.
pub(crate) fn longest_wait(plan: &Plan) -> Millis {
    let own = match &plan.node {
        Node::StreamJoin(node)
            if node.join.kind != JoinKind::Inner && node.unmatched == Unmatched::WhenClosed =>
        {
            node.before.max(node.after) + node.grace
        }
        Node::Aggregate(aggregate) if aggregate.emit != Emit::Changes => {
            aggregate.window.as_ref().map_or(0, |window| length(&window.shape) + window.grace)
        }
        _ => 0,
    };
    own.saturating_add(plan.inputs().into_iter().map(longest_wait).max().unwrap_or(0))
}

/// Refuses a trigger that the query gives nothing to act on.
pub(super) fn check_emit(emit: &Spanned<Emit>, aggregates: bool, windowed: bool) -> Result<()> {
    let needs_window = |clause: &str| {
        invalid(format!("{clause} needs a windowed aggregate"), emit.span)
            .hint("Add a WINDOW clause, or use EMIT CHANGES.")
    };
    let cadences = match emit.value {
        Emit::Final if !windowed => return Err(needs_window("EMIT FINAL")),
        Emit::OnWatermark { .. } if !windowed => return Err(needs_window("EMIT ON WATERMARK")),
        Emit::Every { .. } if !aggregates => {
            return Err(invalid("EMIT EVERY needs an aggregate", emit.span));
        }
        Emit::Changes | Emit::Final => [None, None],
        Emit::Every { cadence, .. } => [Some(cadence), None],
        Emit::OnWatermark { early, late, .. } => [early, late],
    };
    for cadence in cadences.into_iter().flatten() {
        match cadence {
            Cadence::Rows(0) => return Err(empty(emit.span)),
            Cadence::Rows(_) => {}
            Cadence::ProcessingTime(period) => drop(positive(period, emit.span)?),
        }
    }
    Ok(())
}

pub(super) fn windowed_key(shape: &WindowShape) -> WindowedKey {
    match *shape {
        WindowShape::Hopping { size, advance, .. } if size == advance => {
            WindowedKey::Tumbling { size }
        }
        WindowShape::Hopping { size, .. } | WindowShape::Sliding { size } => {
            WindowedKey::Hopping { size }
        }
        WindowShape::Calendar { .. }
        | WindowShape::Session { .. }
        | WindowShape::Count { .. }
        | WindowShape::Custom(_) => WindowedKey::Session,
    }
}

fn shape(binder: &Binder, window: &ast::Window, scope: &Scope) -> Result<WindowShape> {
    let offset = window.offset.as_ref().map_or(Ok(0), |offset| {
        duration(offset.value.saturating_abs(), offset.span).map(|_| offset.value)
    })?;
    let shape = match &window.kind {
        WindowKind::Tumbling { size } => match (size.value, &window.time_zone) {
            (Extent::Rows(_), _) | (Extent::Millis(_) | Extent::Days(_), None) => {
                hopping(size, size, offset)?
            }
            (Extent::Millis(count), _) => {
                calendar(window, count, CalendarUnit::Millisecond, size.span, offset)?
            }
            (Extent::Days(count), _) => {
                calendar(window, count, CalendarUnit::Day, size.span, offset)?
            }
            (Extent::Weeks(count), _) => {
                calendar(window, count, CalendarUnit::Week, size.span, offset)?
            }
            (Extent::Months(count), _) => {
                calendar(window, count, CalendarUnit::Month, size.span, offset)?
            }
        },
        WindowKind::Hopping { size, advance } => hopping(size, advance, offset)?,
        WindowKind::Session { gap } => WindowShape::Session { gap: positive(gap.value, gap.span)? },
        WindowKind::Custom { longest, assign, merge } => {
            let longest = positive(longest.value, longest.span)?;
            let custom = binder.custom_windows(longest, assign, merge.as_deref(), scope)?;
            WindowShape::Custom(Box::new(custom))
        }
        WindowKind::Sliding { size } => match size.value {
            Extent::Rows(_) => {
                hopping(size, &Spanned { value: Extent::Rows(1), span: size.span }, 0)?
            }
            _ => WindowShape::Sliding { size: fixed_length(size)? },
        },
    };
    let by_calendar = matches!(shape, WindowShape::Calendar { .. });
    if let Some(zone) = window.time_zone.as_ref().filter(|_| !by_calendar) {
        return Err(invalid("only a TUMBLING window of time takes a TIME ZONE", zone.span));
    }
    let aligned = by_calendar || matches!(shape, WindowShape::Hopping { .. });
    if let Some(offset) = window.offset.as_ref().filter(|_| !aligned) {
        let message = "only a TUMBLING or HOPPING window of time takes an OFFSET";
        return Err(invalid(message, offset.span));
    }
    Ok(shape)
}

fn calendar(
    window: &ast::Window,
    count: i64,
    unit: CalendarUnit,
    span: Span,
    offset: Millis,
) -> Result<WindowShape> {
    positive(count.saturating_mul(longest(unit)), span)?;
    let zone = match &window.time_zone {
        Some(Spanned { value: name, span }) => {
            Zone::new(name).map_err(|cause| Error::new(Code::InvalidValue, cause).at(*span))?;
            name.clone()
        }
        None => "UTC".to_owned(),
    };
    Ok(WindowShape::Calendar { count, unit, zone, offset })
}

fn hopping(
    size: &Spanned<Extent>,
    advance: &Spanned<Extent>,
    offset: Millis,
) -> Result<WindowShape> {
    let (length, step, shape) = match (size.value, advance.value) {
        (Extent::Rows(0), _) => return Err(empty(size.span)),
        (_, Extent::Rows(0)) => return Err(empty(advance.span)),
        (Extent::Rows(size), Extent::Rows(advance)) => {
            (size, advance, WindowShape::Count { size, advance })
        }
        (Extent::Rows(_), _) | (_, Extent::Rows(_)) => {
            return Err(invalid(
                "SIZE and ADVANCE BY must both be rows or both be time",
                advance.span,
            ));
        }
        _ => {
            let (size, advance) = (fixed_length(size)?, fixed_length(advance)?);
            let offset = offset.rem_euclid(advance);
            (
                size.unsigned_abs(),
                advance.unsigned_abs(),
                WindowShape::Hopping { size, advance, offset },
            )
        }
    };
    if step > length {
        return Err(invalid(
            "ADVANCE BY is more than SIZE, so some rows would be in no window",
            advance.span,
        ));
    }
    let per_row = length.div_ceil(step);
    if per_row > MAX_WINDOWS_PER_ROW {
        let message =
            format!("each row would be in {per_row} windows; the limit is {MAX_WINDOWS_PER_ROW}");
        return Err(Error::new(Code::LimitExceeded, message)
            .at(advance.span)
            .hint("Advance in larger steps."));
    }
    Ok(shape)
}

fn fixed_length(extent: &Spanned<Extent>) -> Result<Millis> {
    if let Extent::Months(_) = extent.value {
        return Err(invalid(
            "months differ in length, so only a TUMBLING window can count them",
            extent.span,
        ));
    }
    positive(extent.value.millis().unwrap_or(Millis::MAX), extent.span)
}

fn longest(unit: CalendarUnit) -> Millis {
    match unit {
        CalendarUnit::Millisecond => 1,
        CalendarUnit::Day => DAY,
        CalendarUnit::Week => 7 * DAY,
        CalendarUnit::Month => 31 * DAY,
    }
}

fn positive(length: Millis, span: Span) -> Result<Millis> {
    if length == 0 { Err(empty(span)) } else { duration(length, span) }
}

fn duration(length: Millis, span: Span) -> Result<Millis> {
    if length > MAX_YEARS * 366 * DAY {
        let message = format!("this is longer than the limit of {MAX_YEARS} years");
        return Err(Error::new(Code::LimitExceeded, message).at(span));
    }
    Ok(length)
}

fn empty(span: Span) -> Error {
    Error::new(Code::InvalidValue, "this amount must be more than zero").at(span)
}
