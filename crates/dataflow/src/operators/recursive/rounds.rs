//! The body of a recursion as differential operators, over rows that are packed as keys.
//!
//! Each kind of operator is built in one function that is not generic.

use std::rc::Rc;

use differential_dataflow::operators::iterate::Variable;
use differential_dataflow::{AsCollection, VecCollection};
use freshet_data::{Datum, Field, Packer, unpack};
use freshet_expr::Expr;
use freshet_plan::{Join, JoinKind, LocalId, Node, Plan, Step};
use timely::dataflow::Scope;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::order::Product;

use super::limits::Limits;
use crate::rows::{Chunk, Row, Rows, Stamp};
use crate::scan::{Pick, Program, Scan};
use crate::stage::{Edge, Parcel, Site};

/// An epoch and a round.
pub type Time = Product<u64, u64>;

/// A key, which is empty outside a join, and a row.
type Pair = (Vec<u8>, Vec<u8>);
type Pairs<'r> = VecCollection<'r, Time, Pair, i64>;

/// A plan whose parts that do not recur have been lowered.
pub enum Body<'s> {
    Outer(Edge<'s>),
    /// The rows of the last round.
    Previous,
    /// Of each resulting row, this many columns become its key.
    Map(Box<Body<'s>>, Box<Scan>, usize),
    Union(Vec<Body<'s>>),
    Join(Box<[Body<'s>; 2]>, Box<Matching>),
}

pub struct Matching {
    kind: JoinKind,
    nulls_match: bool,
    condition: Scan,
    widths: [usize; 2],
}

impl<'s> Body<'s> {
    /// `fields` are the recursion's own.
    pub fn new(
        plan: &Plan,
        id: LocalId,
        fields: &[Field],
        site: &Rc<Site>,
        outer: &mut dyn FnMut(&Plan) -> Edge<'s>,
    ) -> Self {
        if !plan.reads_local(id) {
            return Self::Outer(outer(plan));
        }
        let scan = |fields: &[Field], steps: &[Step]| {
            let mut program = Program::new(fields, false);
            program.extend(steps);
            Scan::new(program, site)
        };
        let mut body = |plan: &Plan| Self::new(plan, id, fields, site, outer);
        match &plan.node {
            Node::Local { columns, .. } => {
                let mut program = Program::new(fields, false);
                program.pick(columns.iter().copied().map(Pick::Column));
                Self::Map(Self::Previous.into(), Scan::new(program, site).into(), 0)
            }
            Node::Map { input, steps } => {
                Self::Map(body(input).into(), scan(&input.fields, steps).into(), 0)
            }
            Node::Union { inputs } => Self::Union(inputs.iter().map(body).collect()),
            Node::Join(join) => {
                let Join { left, right, kind, on, nulls_match, condition } = &**join;
                let (left_key, right_key): (Vec<Expr>, Vec<Expr>) = on.iter().cloned().unzip();
                let sides = [(left, left_key), (right, right_key)].map(|(side, key)| {
                    let keyed = Step::Project([key, side.columns()].concat());
                    Self::Map(body(side).into(), scan(&side.fields, &[keyed]).into(), on.len())
                });
                let filter: Vec<_> = condition.iter().cloned().map(Step::Filter).collect();
                let matching = Matching {
                    kind: *kind,
                    nulls_match: *nulls_match,
                    condition: scan(&[&left.fields[..], &right.fields].concat(), &filter),
                    widths: [left, right].map(|side| side.fields.len()),
                };
                Self::Join(sides.into(), matching.into())
            }
            _ => unreachable!("a recursive step is linear"),
        }
    }
}

/// The changes to the fixed point of `body`.
pub fn iterate<'s>(
    scope: Scope<'s, u64>,
    body: Body<'s>,
    is_distinct: bool,
    limits: &Rc<Limits>,
    site: &Rc<Site>,
) -> Edge<'s> {
    let result = scope.scoped::<Time, _, _>("Recursive", |inner| {
        let (variable, previous) = Variable::new(inner, Product::new(0, 1));
        let rows = Rounds { previous, limits, site }.render(body);
        let rows = if is_distinct { distinct(rows) } else { rows.consolidate() };
        let limits = Rc::clone(limits);
        let rows = transform(
            rows,
            Box::new(move |pair, time, diff, emit| {
                if limits.admit_in_round(&pair.1, time, diff) {
                    emit(pair);
                }
            }),
        );
        variable.set(rows.clone());
        rows.leave(scope)
    });
    let worker = scope.index();
    let stream = result.inner.unary(Pipeline, "Pack", |_, _| {
        move |input, output| {
            input.for_each(|time, updates: &mut Vec<(Pair, u64, i64)>| {
                let mut rows = Rows::default();
                for ((_, bytes), _, diff) in updates.drain(..) {
                    rows.packed.push(Row { hash: 0, bytes: &bytes, key_len: 0, diff });
                }
                output.session(&time).give(Parcel { worker, chunk: rows.into() });
            });
        }
    });
    Edge { stream, routed: false }
}

struct Rounds<'r, 'c> {
    previous: Pairs<'r>,
    limits: &'c Rc<Limits>,
    site: &'c Rc<Site>,
}

impl<'r> Rounds<'r, '_> {
    fn render(&self, body: Body<'_>) -> Pairs<'r> {
        match body {
            Body::Outer(edge) => self.enter(edge),
            Body::Previous => self.previous.clone(),
            Body::Map(input, mut scan, key) => {
                let (input, limits) = (self.render(*input), Rc::clone(self.limits));
                let no_chunk = Chunk::default();
                transform(
                    input,
                    Box::new(move |(_, row), _, diff, emit| {
                        scan.prepare(&no_chunk);
                        let mut made = 0;
                        scan.packed([&row, &[]], diff, &Stamp::NONE, &[], diff > 0, |update| {
                            let (key, row) = update.row.split_at(key);
                            let pair = (pack(key.iter().copied()), pack(row.iter().copied()));
                            // Only unnesting makes more rows than there were.
                            if made == 0 || limits.admit(&pair.1, 1) {
                                emit(pair);
                            }
                            made += 1;
                            Ok(())
                        });
                    }),
                )
            }
            Body::Union(inputs) => {
                let inputs = inputs.into_iter().map(|input| self.render(input));
                differential_dataflow::collection::concatenate(self.previous.scope(), inputs)
            }
            Body::Join(sides, matching) => {
                self.join(sides.map(|side| self.render(side)), *matching)
            }
        }
    }

    fn enter(&self, edge: Edge<'_>) -> Pairs<'r> {
        let updates = edge.stream.unary(Pipeline, "Unpack", |_, _| {
            let site = Rc::clone(self.site);
            move |input, output| {
                input.for_each(|time, parcels: &mut Vec<Parcel>| {
                    let (mut session, epoch) = (output.session(&time), site.epoch().number);
                    for Parcel { chunk, .. } in parcels.drain(..) {
                        for row in (0..chunk.len()).map(|index| chunk.get(index)) {
                            session.give(((Vec::new(), row.bytes.to_vec()), epoch, row.diff));
                        }
                    }
                });
            }
        });
        let rows: VecCollection<'_, u64, Pair, i64> = updates.as_collection();
        rows.enter(self.previous.scope())
    }

    fn join(&self, sides: [Pairs<'r>; 2], matching: Matching) -> Pairs<'r> {
        let Matching { kind, nulls_match, mut condition, widths } = matching;
        let (limits, [left, right]) = (Rc::clone(self.limits), sides.clone());
        let matchable = transform(
            right,
            Box::new(move |pair, _, _, emit| {
                if nulls_match || !unpack(&pair.0).any(Datum::is_null) {
                    emit(pair);
                }
            }),
        );
        let no_chunk = Chunk::default();
        let matches = join(
            left,
            matchable,
            Box::new(move |_, left, right| {
                condition.prepare(&no_chunk);
                let holds = !limits.are_passed()
                    && condition.packed([left, right], 1, &Stamp::NONE, &[], true, |_| Ok(()));
                (holds && limits.admit(left, 1)).then(|| (left.to_vec(), right.to_vec()))
            }),
        );
        let joined = || map(matches.clone(), |(left, right)| (Vec::new(), [left, right].concat()));
        if kind == JoinKind::Inner {
            return joined();
        }

        // The rows of the side that is kept, as keys, and those of them that have a match.
        let is_right = kind == JoinKind::Right;
        let own = map(sides[usize::from(is_right)].clone(), |(_, row)| (row, Vec::new()));
        let partners = if is_right {
            map(matches.clone(), |(_, right)| (right, Vec::new()))
        } else {
            map(matches.clone(), |(left, _)| (left, Vec::new()))
        };
        let as_row = |row: &[u8], _: &[u8], _: &[u8]| Some((Vec::new(), row.to_vec()));
        let matched = join(own.clone(), threshold(partners), Box::new(as_row));
        if kind == JoinKind::Semi {
            return matched;
        }
        let unmatched = map(own, |(row, empty)| (empty, row)).concat(matched.negate());
        if kind == JoinKind::Anti {
            return unmatched;
        }
        let nulls = pack(std::iter::repeat_n(Datum::Null, widths[usize::from(!is_right)]));
        joined().concat(transform(
            unmatched,
            Box::new(move |(empty, row), _, _, emit| {
                let parts: [&[u8]; 2] = if is_right { [&nulls, &row] } else { [&row, &nulls] };
                emit((empty, parts.concat()));
            }),
        ))
    }
}

fn pack<'a>(values: impl Iterator<Item = Datum<'a>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    Packer::key(&mut bytes).extend(values);
    bytes
}

type Transform = Box<dyn FnMut(Pair, &Time, i64, &mut dyn FnMut(Pair))>;

/// Replaces each pair by any number of others, with the same time and count.
fn transform(pairs: Pairs<'_>, mut logic: Transform) -> Pairs<'_> {
    let updates = pairs.inner.unary(Pipeline, "Transform", |_, _| {
        move |input, output| {
            input.for_each(|capability, updates: &mut Vec<(Pair, Time, i64)>| {
                let mut session = output.session(&capability);
                for (pair, time, diff) in updates.drain(..) {
                    logic(pair, &time, diff, &mut |pair| session.give((pair, time, diff)));
                }
            });
        }
    });
    updates.as_collection()
}

fn map(pairs: Pairs<'_>, logic: fn(Pair) -> Pair) -> Pairs<'_> {
    transform(pairs, Box::new(move |pair, _, _, emit| emit(logic(pair))))
}

/// Takes a key, a left row and a right row.
type Match = Box<dyn FnMut(&[u8], &[u8], &[u8]) -> Option<Pair>>;

fn join<'r>(left: Pairs<'r>, right: Pairs<'r>, mut logic: Match) -> Pairs<'r> {
    left.arrange_by_key()
        .join_core(right.arrange_by_key(), move |key, left, right| logic(key, left, right))
}

/// Each key once. It shares the code of a join's traces, as differential's `distinct` would not.
fn threshold(keys: Pairs<'_>) -> Pairs<'_> {
    keys.reduce(|_, counts, out| out.extend((counts[0].1 > 0).then_some((Vec::new(), 1))))
}

fn distinct(rows: Pairs<'_>) -> Pairs<'_> {
    let swap = |(key, row)| (row, key);
    map(threshold(map(rows, swap)), swap)
}
