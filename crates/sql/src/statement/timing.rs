//! Event times and watermarks, from `WITH` and from a query's sources.

use freshet_data::{Field, Type};
use freshet_expr::datetime::TimePattern;
use freshet_expr::{Expr, Semantics, TypeError};
use freshet_plan::{EventTime, Kind, Millis, Plan, Timing};

use super::properties::Properties;
use super::ttl;
use crate::query::longest_wait;
use crate::{Code, Error, RelationEntry, Result};

/// A delay that makes no row late, and that times can be added to without overflow.
const NEVER_LATE: Millis = Millis::MAX / 2;

pub(super) fn of_source(properties: Properties, kind: Kind, fields: &[Field]) -> Result<Timing> {
    let column = timestamp_column(properties, fields)?;
    let event_time = match properties.word("TIME_DOMAIN", &["event", "ingress"])? {
        Some("ingress") if column.is_some() => {
            let message = "with TIME_DOMAIN='ingress', rows take no time from a TIMESTAMP column";
            return Err(properties.invalid("TIME_DOMAIN", message));
        }
        Some("ingress") => EventTime::Ingress,
        _ => column.unwrap_or(EventTime::Record),
    };
    let state_ttl = ttl::stated(properties, kind)?;
    with_stated(properties, Timing { event_time, state_ttl, ..Timing::default() })
}

/// A derived relation is as disordered as the most disordered of its sources, and more so if its
/// query holds some results back.
pub(super) fn of_derived(
    properties: Properties,
    sources: &[&RelationEntry],
    plan: &Plan,
) -> Result<Timing> {
    let timings = || sources.iter().map(|entry| &entry.relation.timing);
    let delays = timings().filter_map(|timing| timing.watermark_delay);
    let delay = delays.filter(|delay| *delay != NEVER_LATE).max();
    let bounded = sources.iter().all(|entry| entry.bounded);
    let skew = timings().map(|timing| timing.max_clock_skew).max();
    let delay = match (delay, longest_wait(plan)) {
        (None, _) if bounded => Some(NEVER_LATE),
        (delay, 0) => delay,
        (delay, wait) => Some(delay.unwrap_or(0).saturating_add(wait).min(NEVER_LATE)),
    };
    let inherited = Timing {
        event_time: EventTime::Record,
        watermark_delay: delay,
        idle_timeout: timings().filter_map(|timing| timing.idle_timeout).max(),
        max_clock_skew: skew.unwrap_or(Timing::default().max_clock_skew),
        state_ttl: None,
    };
    with_stated(properties, inherited)
}

fn with_stated(properties: Properties, base: Timing) -> Result<Timing> {
    Ok(Timing {
        watermark_delay: properties.duration("WATERMARK_DELAY")?.or(base.watermark_delay),
        idle_timeout: properties.duration("IDLE_TIMEOUT")?.or(base.idle_timeout),
        max_clock_skew: properties.duration("MAX_CLOCK_SKEW")?.unwrap_or(base.max_clock_skew),
        ..base
    })
}

/// What `TIMESTAMP` and `TIMESTAMP_FORMAT` say, as an [`EventTime::Column`].
pub(super) fn timestamp_column(
    properties: Properties,
    fields: &[Field],
) -> Result<Option<EventTime>> {
    let pattern = properties.text("TIMESTAMP_FORMAT")?;
    let misplaced_pattern = || {
        let message = "TIMESTAMP_FORMAT needs a TIMESTAMP column of type STRING";
        Err(properties.invalid("TIMESTAMP_FORMAT", message))
    };
    let Some(written) = properties.text("TIMESTAMP")? else {
        return if pattern.is_some() { misplaced_pattern() } else { Ok(None) };
    };
    let field = find_column(written, fields).ok_or_else(|| {
        let error = properties.invalid("TIMESTAMP", format!("there is no column '{written}'"));
        Error { code: Code::UndefinedColumn, ..error }
            .did_you_mean(written, fields.iter().map(|field| &field.name))
    })?;
    let Field { name, ty } = &fields[field];
    match (ty, pattern) {
        (Type::BigInt | Type::Timestamp | Type::Date, None) => {}
        (Type::String, Some(pattern)) => {
            TimePattern::new(pattern).map_err(|why| properties.invalid("TIMESTAMP_FORMAT", why))?;
        }
        (Type::String, None) => {
            let message =
                format!("the TIMESTAMP column \"{name}\" is a STRING in no stated format");
            let hint = "Give its pattern in TIMESTAMP_FORMAT, or declare it as a TIMESTAMP.";
            return Err(properties.invalid("TIMESTAMP", message).hint(hint));
        }
        (_, Some(_)) => return misplaced_pattern(),
        (_, None) => {
            let message = format!("the TIMESTAMP column \"{name}\" is {ty}, which holds no time");
            let hint = "It must be a BIGINT of milliseconds, a TIMESTAMP, a DATE or a STRING.";
            return Err(properties.invalid("TIMESTAMP", message).hint(hint));
        }
    }
    Ok(Some(EventTime::Column { field, pattern: pattern.map(str::to_owned) }))
}

/// The time that a `TIMESTAMP` column gives a row.
pub(super) fn expression(
    fields: &[Field],
    index: usize,
    pattern: Option<&str>,
    semantics: Semantics,
) -> Result<Expr, TypeError> {
    let column = Expr::column(index, fields[index].ty.clone());
    match (pattern, &fields[index].ty) {
        (Some(pattern), _) => {
            Expr::call("PARSE_TIMESTAMP", vec![column, Expr::string(pattern)], semantics)
        }
        (None, Type::Date) => column.cast(&Type::Timestamp, Semantics::Standard),
        (None, _) => Ok(column),
    }
}

/// The column that an identifier inside a string names. Unquoted, it may also be as it is stored.
fn find_column(written: &str, fields: &[Field]) -> Option<usize> {
    let position = |name: &str| fields.iter().position(|field| field.name == name);
    let written = written.trim();
    let quoted = ['`', '"'].into_iter().find_map(|q| written.strip_prefix(q)?.strip_suffix(q));
    match quoted {
        Some(name) => position(name),
        None => position(&written.to_uppercase()).or_else(|| position(written)),
    }
}
