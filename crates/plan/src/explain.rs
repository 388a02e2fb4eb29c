//! `EXPLAIN`: a plan as text, one operator a line, each above its inputs.

use std::fmt::{self, Display};

use freshet_data::Field;
use freshet_expr::Expr;

use crate::build::names;
use crate::{
    Aggregate, Cadence, CalendarUnit, Column, Emit, FirstBy, Frame, FrameUnit, Join, Kind, Millis,
    Node, Over, OverCall, Plan, Ranking, Relation, RelationId, SortKey, Step, StreamJoin, TopK,
    Unmatched, Version, Window, WindowShape,
};

type Relations<'a> = &'a dyn Fn(RelationId) -> Option<&'a Relation>;

type Notes<'a> = &'a dyn Fn(usize) -> Vec<String>;

impl Plan {
    /// Shows the operators, and in brackets the state that each keeps.
    pub fn explain<'a>(&'a self, relations: Relations<'a>) -> impl Display + 'a {
        self.explain_with(relations, &|_| Vec::new())
    }

    /// Also shows lines of notes under each node, which is counted in the order of [`Plan::visit`].
    pub fn explain_with<'a>(
        &'a self,
        relations: Relations<'a>,
        notes: Notes<'a>,
    ) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            let (mut pending, mut number) = (vec![(self, 0)], 0);
            while let Some((plan, mut depth)) = pending.pop() {
                for line in lines(plan, relations) {
                    let warning =
                        if state_is_unbounded(plan) { " (grows without bound)" } else { "" };
                    writeln!(f, "{:indent$}{line}{warning}", "", indent = 2 * depth)?;
                    depth += 1;
                }
                for note in notes(number) {
                    writeln!(f, "{:indent$}{note}", "", indent = 2 * depth)?;
                }
                number += 1;
                pending.extend(plan.inputs().into_iter().rev().map(|input| (input, depth)));
            }
            Ok(())
        })
    }
}

/// Whether a node keeps something for every record or window of a stream, and never lets go of it.
fn state_is_unbounded(plan: &Plan) -> bool {
    fn piles_up(plan: &Plan) -> bool {
        match &plan.node {
            _ if plan.kind() == Kind::Stream => true,
            Node::Aggregate(_) | Node::Upsert { .. } => false,
            Node::TopK(top) if top.limit != u64::MAX => false,
            Node::During { until, .. } if !until.is_empty() => false,
            _ => plan.inputs().into_iter().any(piles_up),
        }
    }
    let keeps_rows = match &plan.node {
        Node::Join(_) | Node::Over(_) | Node::Recursive(_) => true,
        Node::Aggregate(node) => {
            node.window.as_ref().is_some_and(|window| window.retention == Some(Window::FOR_GOOD))
        }
        Node::TopK(top) => !top.keeps_only_winners() || top.limit == u64::MAX,
        _ => false,
    };
    keeps_rows && plan.inputs().into_iter().any(piles_up)
}

fn lines(plan: &Plan, relations: Relations) -> Vec<String> {
    let name =
        |id: &RelationId| relations(*id).map_or(format!("#{}", id.0), |found| found.name.clone());
    let read = |id: &RelationId, columns: &[Column]| {
        list(columns.iter().zip(&plan.fields).map(|(column, field)| match column {
            Column::Field(index) => {
                relations(*id).map_or(&*field.name, |found| &found.fields[*index].name)
            }
            Column::Time => "ROWTIME",
            Column::Partition => "ROWPARTITION",
            Column::Offset => "ROWOFFSET",
        }))
    };
    let key_of =
        |input: &Plan, key: &[usize]| list(key.iter().map(|&index| &input.fields[index].name));
    vec![match &plan.node {
        Node::Map { input, steps } => return step_lines(&input.fields, steps, &plan.fields),
        Node::Records { relation, columns, from_topic } => {
            let origin = if *from_topic { " from its topic" } else { "" };
            format!("Records {}{origin}: {}", name(relation), read(relation, columns))
        }
        Node::Table { relation, columns } => {
            format!("Table {}: {}", name(relation), read(relation, columns))
        }
        Node::Values { rows } => format!("Values: {}", count(rows.len() as u64, "row")),
        Node::Upsert { input, key, ttl } => {
            format!("Upsert by {} [keeps a row per key{}]", key_of(input, key), until_idle(*ttl))
        }
        Node::Changes { input, key } => format!("Changes by {}", key_of(input, key)),
        Node::Aggregate(aggregate) => aggregate_line(aggregate),
        Node::Join(join) => format!("Join {} [keeps every row of both sides]", matching(join)),
        Node::StreamJoin(node) => stream_join_line(node),
        Node::LookupJoin(node) => {
            let (version, kept) = match node.version {
                Version::AtRowTime => ("at the row's time", "the table's recent versions"),
                Version::AsOfRowTime => {
                    ("as of the row's time", "the table's recent versions, and rows that wait")
                }
                Version::Latest => ("latest version", "the table"),
            };
            format!("LookupJoin {}; {version} [keeps {kept}]", matching(&node.join))
        }
        Node::Union { .. } => "Union".to_owned(),
        Node::TopK(top) => top_line(top),
        Node::First { input, key, by } => {
            let order = if *by == FirstBy::Time { "event time" } else { "arrival" };
            format!("First per {} by {order} [keeps every key]", key_of(input, key))
        }
        Node::Process(process) => format!(
            "Process by {}: {} [keeps a state and timers per key]",
            key_of(&process.input, &[process.key]),
            process.step.display(&process.input.names()),
        ),
        Node::Over(over) => over_line(over),
        Node::During { input, from, until } => {
            let columns = input.names();
            let bounds = [(">=", from), ("<", until)].map(|(sign, times)| {
                times
                    .iter()
                    .map(|time| format!("NOW() {sign} {}", time.display(&columns)))
                    .collect::<Vec<_>>()
            });
            format!(
                "During {} [keeps rows that are due to appear or expire]",
                list(bounds.concat())
            )
        }
        Node::Let { id, .. } => format!("Let ${}", id.0),
        Node::Local { id, .. } => format!("Local ${}: {}", id.0, list(plan.names())),
        Node::Recursive(node) => format!(
            "Recursive {} as ${}, union{} [keeps the rows of every round]",
            node.name,
            node.id.0,
            if node.distinct { "" } else { " all" },
        ),
    }]
}

fn top_line(top: &TopK) -> String {
    let mut line = "TopK".to_owned();
    if top.limit != u64::MAX {
        line += &format!(" {}", top.limit);
    }
    if top.offset > 0 {
        line += &format!(" after {}", top.offset);
    }
    line += &ordering(&top.input, &top.partition, &top.order);
    if top.shows_rank || top.ranking != Ranking::RowNumber {
        line += &format!(": {}", ranking(top.ranking));
    }
    format!("{line} [keeps {}]", if top.keeps_only_winners() { "the winners" } else { "every row" })
}

fn over_line(over: &Over) -> String {
    let columns = over.input.names();
    let call = |call: &OverCall| match call {
        OverCall::Rank(rank) => ranking(*rank).to_owned(),
        OverCall::Tile(tiles) => format!("NTILE({tiles})"),
        OverCall::Shift { value, by, default } => format!(
            "{}({}, {}, {})",
            if *by < 0 { "LAG" } else { "LEAD" },
            value.display(&columns),
            by.unsigned_abs(),
            default.display(&columns),
        ),
        OverCall::FirstValue(value, within) => {
            format!("FIRST_VALUE({}) {}", value.display(&columns), frame(within))
        }
        OverCall::LastValue(value, within) => {
            format!("LAST_VALUE({}) {}", value.display(&columns), frame(within))
        }
        OverCall::Aggregate(call, within) => {
            format!("{} {}", call.display(&columns), frame(within))
        }
    };
    let ordering = ordering(&over.input, &over.partition, &over.order);
    format!("Over{ordering}: {} [keeps every row]", list(over.calls.iter().map(call)))
}

fn ordering(input: &Plan, partition: &[usize], order: &[SortKey]) -> String {
    let name = |column: usize| &input.fields[column].name;
    let key = |key: &SortKey| {
        let direction = if key.descending { " desc" } else { "" };
        format!(
            "{}{direction}{}",
            name(key.column),
            if key.nulls_first { " nulls first" } else { "" }
        )
    };
    let mut text = String::new();
    if !partition.is_empty() {
        text += &format!(" per {}", list(partition.iter().map(|&column| name(column))));
    }
    if !order.is_empty() {
        text += &format!(" by {}", list(order.iter().map(key)));
    }
    text
}

fn ranking(ranking: Ranking) -> &'static str {
    match ranking {
        Ranking::RowNumber => "ROW_NUMBER()",
        Ranking::Rank => "RANK()",
        Ranking::DenseRank => "DENSE_RANK()",
    }
}

fn frame(frame: &Frame) -> String {
    let bound = |bound: Option<i64>, unbounded: &str| match bound {
        None => unbounded.to_owned(),
        Some(0) => "current".to_owned(),
        Some(distance) => format!("{distance:+}"),
    };
    let unit = if frame.unit == FrameUnit::Rows { "rows" } else { "range" };
    format!("{unit} {} to {}", bound(frame.start, "first"), bound(frame.end, "last"))
}

/// The last step comes first, and shows the names of the `result`.
fn step_lines(input: &[Field], steps: &[Step], result: &[Field]) -> Vec<String> {
    let (mut fields, mut lines) = (input.to_vec(), Vec::new());
    for (index, step) in steps.iter().enumerate() {
        let columns = names(&fields);
        let show = |expr: &Expr| expr.display(&columns).to_string();
        let is_last = index + 1 == steps.len();
        lines.push(match step {
            Step::Filter(predicate) if *predicate == Expr::boolean(true) => {
                "Skip null values".to_owned()
            }
            Step::Filter(predicate) => format!("Filter {}", show(predicate)),
            Step::Project(exprs) if is_last => {
                let items = exprs.iter().map(show).zip(result).map(|(text, Field { name, .. })| {
                    if name.is_empty() || text == *name {
                        text
                    } else {
                        format!("{text} as {name}")
                    }
                });
                format!("Project {}", list(items))
            }
            Step::Project(exprs) => format!("Project {}", list(exprs.iter().map(show))),
            Step::Unnest(arrays) => format!("Unnest {}", list(arrays.iter().map(show))),
            Step::SetTime(time) => format!("SetTime {}", show(time)),
            Step::Require { predicate, .. } => format!("Require {}", show(predicate)),
        });
        fields = step.fields(&fields);
    }
    lines.reverse();
    lines
}

fn aggregate_line(aggregate: &Aggregate) -> String {
    let columns = aggregate.input.names();
    let mut line = "Aggregate".to_owned();
    if !aggregate.keys.is_empty() {
        line += &format!(" by {}", list(aggregate.keys.iter().map(|key| key.display(&columns))));
    }
    line += &format!(": {}", list(aggregate.calls.iter().map(|call| call.display(&columns))));
    let clauses =
        [aggregate.window.as_ref().map(|own| window(own, &columns)), trigger(aggregate.emit)];
    clauses.into_iter().flatten().for_each(|clause| line += &format!("; {clause}"));

    let retracts = aggregate.input.kind() == Kind::Table;
    let holds_values =
        aggregate.calls.iter().any(|call| call.distinct || retracts && !call.is_retractable());
    let held = if holds_values { "the values" } else { "a row" };
    let per = match &aggregate.window {
        None if aggregate.keys.is_empty() => String::new(),
        None if aggregate.keep_empty_groups => " per group, even an emptied one".to_owned(),
        None => format!(" per group{}", until_idle(aggregate.ttl)),
        Some(Window { retention: None, .. }) => " per group and open window".to_owned(),
        Some(Window { retention: Some(kept), .. }) => {
            format!(" per group and window, for {}", duration(*kept))
        }
    };
    format!("{line} [keeps {held}{per}]")
}

fn until_idle(ttl: Option<Millis>) -> String {
    ttl.map_or(String::new(), |ttl| format!(", until it is idle for {}", duration(ttl)))
}

fn window(window: &Window, columns: &[&str]) -> String {
    let shifted = |offset: Millis| {
        if offset == 0 { String::new() } else { format!(" offset {}", duration(offset)) }
    };
    let shape = match &window.shape {
        WindowShape::Hopping { size, advance, offset } if size == advance => {
            format!("tumbling {}{}", duration(*size), shifted(*offset))
        }
        WindowShape::Hopping { size, advance, offset } => {
            format!("hopping {} by {}{}", duration(*size), duration(*advance), shifted(*offset))
        }
        WindowShape::Calendar { count: amount, unit, zone, offset } => {
            let size = match unit {
                CalendarUnit::Millisecond => duration(*amount),
                CalendarUnit::Day => count(amount.unsigned_abs(), "day"),
                CalendarUnit::Week => count(amount.unsigned_abs(), "week"),
                CalendarUnit::Month => count(amount.unsigned_abs(), "month"),
            };
            format!("tumbling {size} in {zone}{}", shifted(*offset))
        }
        WindowShape::Session { gap } => format!("sessions {} apart", duration(*gap)),
        WindowShape::Sliding { size } => format!("sliding {}", duration(*size)),
        WindowShape::Custom(custom) => {
            let merge = custom.merge.as_ref().map(|merge| merge.display(columns));
            format!(
                "windows {} of at most {}{}",
                custom.assign.display(columns),
                duration(custom.longest),
                merge.map_or(String::new(), |merge| format!(", merged when {merge}")),
            )
        }
        WindowShape::Count { size, advance } => {
            return format!("{} by {advance}", count(*size, "row"));
        }
    };
    match window.grace {
        Window::FOR_GOOD => shape,
        grace => format!("{shape}, grace {}", duration(grace)),
    }
}

fn trigger(emit: Emit) -> Option<String> {
    let every = |cadence| match cadence {
        Cadence::Rows(rows) => format!("every {}", count(rows, "row")),
        Cadence::ProcessingTime(period) => format!("every {}", duration(period)),
    };
    let text = match emit {
        Emit::Changes => return None,
        Emit::Final => "emit final".to_owned(),
        Emit::Every { cadence, mode } => format!("emit {}, {mode:?}", every(cadence)),
        Emit::OnWatermark { early, late, mode } => {
            let firing = |name, cadence: Option<_>| {
                cadence.map_or(String::new(), |cadence| format!(", {name} {}", every(cadence)))
            };
            format!("emit on watermark{}{}, {mode:?}", firing("early", early), firing("late", late))
        }
    };
    Some(text.to_lowercase())
}

fn stream_join_line(node: &StreamJoin) -> String {
    format!(
        "StreamJoin {}; from {} before to {} after, grace {}{} [keeps rows for {}]",
        matching(&node.join),
        duration(node.before),
        duration(node.after),
        duration(node.grace),
        if node.unmatched == Unmatched::AtOnce { "; unmatched rows at once" } else { "" },
        duration(node.before.max(node.after) + node.grace),
    )
}

fn matching(join: &Join) -> String {
    let (left, right) = (join.left.names(), join.right.names());
    let equals = if join.nulls_match { "IS NOT DISTINCT FROM" } else { "=" };
    let mut text = format!("{:?}", join.kind).to_lowercase();
    if !join.on.is_empty() {
        let pairs = join
            .on
            .iter()
            .map(|(l, r)| format!("{} {equals} {}", l.display(&left), r.display(&right)));
        text += &format!(" on {}", list(pairs));
    }
    if let Some(condition) = &join.condition {
        text += &format!(" where {}", condition.display(&[left, right].concat()));
    }
    text
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "nothing".to_owned() } else { items.join(", ") }
}

fn count(amount: u64, unit: &str) -> String {
    format!("{amount} {unit}{}", if amount == 1 { "" } else { "s" })
}

fn duration(millis: Millis) -> String {
    if millis == Window::FOR_GOOD {
        return "ever".to_owned();
    }
    format!("{:#}", jiff::SignedDuration::from_millis(millis))
}
