//! Windows that each row chooses, and that may merge.
//!
//! Invariant: each window holds a row that is at most `longest` before its end. Its result has at
//! least that row's time, which is what lets the results' watermark advance.

use freshet_data::Datum;
use freshet_expr::{Compiled, Context, Expr};
use freshet_plan::{CustomWindows, Millis};

use super::late;
use super::open::{Arrival, Bounds, KeyWindows, span};
use crate::fault::Cause;
use crate::scan::{Pick, Program, Rejection, Taken};

/// Each of a row's windows is tried against each other.
const MOST_WINDOWS: usize = 1_000;

pub struct Custom {
    pub longest: Millis,
    merge: Option<Compiled>,
    context: Context,
}

/// A row's windows, which must be the last column of what the operator gets. Adds the event time
/// to the `width` columns of `input`.
pub fn assigned(custom: &CustomWindows, input: &mut Program, width: usize) -> Expr {
    input.pick((0..width).map(Pick::Column).chain([Pick::Time]));
    let mut assign = custom.assign.clone();
    assign.place_variables(width..width + 1);
    assign
}

fn refusal(reason: impl ToString) -> Rejection {
    Rejection(Cause::Expression, reason.to_string())
}

impl Custom {
    pub fn new(custom: &CustomWindows) -> Self {
        let merge = custom.merge.clone().map(|mut merge| {
            merge.place_variables(0..4);
            Compiled::new(&merge)
        });
        Self { longest: custom.longest, merge, context: Context::default() }
    }

    /// A row counts once in a window, however many of its own have merged into that.
    pub fn place(&mut self, arrival: &Arrival<'_>, key: &mut KeyWindows<'_, '_>) -> Taken {
        let (time, watermark) = (arrival.stamp.time, arrival.watermark);
        self.context.set_now(key.now);
        self.context.begin_row(&arrival.stamp.position);
        // Each window that will take the row, with the open ones that it replaces.
        let mut targets: Vec<(Bounds, Vec<Bounds>)> = Vec::new();
        let mut missed = false;
        for own in self.chosen(arrival)? {
            let (mut bounds, mut parts) = (own, Vec::new());
            if self.merge.is_some() {
                let open = key.windows.range([own[1], i64::MIN]..).map(|(&other, _)| other);
                for other in open.filter(|&other| !key.is_closed(other, watermark)) {
                    if other[1] <= own[0] && self.merges(own, other)? {
                        bounds = span(bounds, other);
                        parts.push(other);
                    }
                }
            }
            if key.is_closed(bounds, watermark) {
                missed = true;
                continue;
            }
            if self.merge.is_some() {
                (bounds, parts) = self.absorb(own, (bounds, parts), &mut targets, key)?;
            }
            targets.push((bounds, parts));
        }
        for (bounds, parts) in &targets {
            key.unite(parts.iter().copied(), *bounds, watermark);
            key.add(*bounds, arrival)?;
        }
        if missed { Err(late(time, watermark, !targets.is_empty())) } else { Ok(()) }
    }

    /// Takes in the row's earlier targets that this one merges with or shares a part with, and
    /// any window that has its very bounds.
    fn absorb(
        &self,
        own: Bounds,
        (mut bounds, mut parts): (Bounds, Vec<Bounds>),
        targets: &mut Vec<(Bounds, Vec<Bounds>)>,
        key: &KeyWindows<'_, '_>,
    ) -> Result<(Bounds, Vec<Bounds>), Rejection> {
        'again: loop {
            parts.extend(key.windows.contains_key(&bounds).then_some(bounds));
            for (index, (other, theirs)) in targets.iter().enumerate() {
                let shares = *other == bounds || theirs.iter().any(|part| parts.contains(part));
                if shares || self.merges(own, *other)? {
                    bounds = span(bounds, *other);
                    parts.extend(targets.remove(index).1);
                    continue 'again;
                }
            }
            parts.sort_unstable();
            parts.dedup();
            return Ok((bounds, parts));
        }
    }

    /// The row's own windows, each once.
    fn chosen(&self, arrival: &Arrival<'_>) -> Result<Vec<Bounds>, Rejection> {
        let (time, longest) = (arrival.stamp.time, self.longest);
        let mut all = Vec::new();
        for window in arrival.row.last().and_then(|last| last.list()).unwrap_or_default().iter() {
            let mut bounds = window.list().unwrap_or_default().iter().map(Datum::int);
            let (Some(Some(start)), Some(Some(end))) = (bounds.next(), bounds.next()) else {
                return Err(refusal("a window's bound is NULL"));
            };
            if !(start..end).contains(&time) || end.saturating_sub(start) > longest {
                return Err(refusal(format_args!(
                    "the window {start}..{end} must hold the row's time, {time}, and last at \
                     most {longest} ms"
                )));
            }
            if all.len() == MOST_WINDOWS {
                return Err(refusal(format_args!("the row has over {MOST_WINDOWS} windows")));
            }
            all.push([end, start]);
        }
        all.sort_unstable();
        all.dedup();
        Ok(all)
    }

    fn merges(&self, one: Bounds, other: Bounds) -> Result<bool, Rejection> {
        let Some(merge) = &self.merge else { return Ok(false) };
        let mut both = [one, other].map(|[end, start]| [start, end].map(Datum::Int));
        both.sort_unstable();
        Ok(one == other || merge.holds(both.as_flattened(), &self.context).map_err(refusal)?)
    }
}
