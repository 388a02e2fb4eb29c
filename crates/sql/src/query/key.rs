//! The key of a query's rows, and how a join's key follows from those of its inputs.

use freshet_data::Type;
use freshet_expr::{Expr, TypeError, common_type};
use freshet_plan::{JoinKind, WindowedKey};

#[derive(Clone, Debug)]
pub(super) struct Key {
    /// None at all in a table of at most one row.
    pub parts: Vec<Part>,
    pub window: Option<Bounds>,
    /// Some part may be NULL.
    pub nullable: bool,
    /// It is still the key of the records that the rows were read from.
    pub original: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub value: Expr,
    /// The expressions that equal the value in every row.
    pub equal: Vec<Expr>,
    /// The expressions that equal it where they are not NULL. In a record, the first of these that
    /// is selected becomes the key column.
    pub stand_ins: Vec<Expr>,
    /// What to call it if it is not selected, where the scope cannot tell.
    pub name: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Bounds {
    pub kind: WindowedKey,
    pub start: Expr,
    pub end: Expr,
}

impl Part {
    pub fn new(value: Expr, name: Option<String>) -> Self {
        Self { equal: vec![value.clone()], stand_ins: vec![value.clone()], value, name }
    }
}

impl Key {
    pub fn new(parts: Vec<Part>, window: Option<Bounds>) -> Self {
        Self { parts, window, nullable: true, original: false }
    }

    /// The parts, then the window's bounds.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let bounds = self.window.iter_mut().flat_map(|window| [&mut window.start, &mut window.end]);
        self.parts.iter_mut().map(|part| &mut part.value).chain(bounds)
    }

    /// The parts, then the window's bounds as parts.
    pub fn flattened(self) -> Vec<Part> {
        let bounds = self.window.into_iter().flat_map(|window| [window.start, window.end]);
        self.parts.into_iter().chain(bounds.map(|bound| Part::new(bound, None))).collect()
    }

    /// The same key in a row that has `width` more columns in front.
    pub fn shifted(mut self, width: usize) -> Self {
        let mut shift = |index| index + width;
        self.values_mut().for_each(|value| value.remap_columns(&mut shift));
        for part in &mut self.parts {
            let others = part.equal.iter_mut().chain(&mut part.stand_ins);
            others.for_each(|other| other.remap_columns(&mut shift));
        }
        self
    }
}

/// Two expressions over the joined row that a match makes equal, each over one input.
#[derive(Clone, Debug)]
pub(super) struct Equality {
    pub left: Expr,
    pub right: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Left,
    Right,
}

impl Side {
    fn other(self) -> Self {
        if self == Self::Left { Self::Right } else { Self::Left }
    }
}

impl Equality {
    fn side(&self, side: Side) -> &Expr {
        if side == Side::Left { &self.left } else { &self.right }
    }

    /// Whether values of this side that differ still do once both sides have one type.
    fn tells_apart(&self, side: Side) -> bool {
        let ty = self.side(side).ty();
        match common_type(self.left.ty(), self.right.ty()) {
            Some(common) if common == *ty => true,
            Some(Type::Double) => *ty == Type::Int,
            _ => ty.is_numeric() || *ty == Type::Date,
        }
    }
}

/// What a join's key depends on. All expressions are over the joined row.
pub(super) struct JoinFacts {
    pub kind: JoinKind,
    pub left: Option<Key>,
    pub right: Option<Key>,
    pub equalities: Vec<Equality>,
    /// What else a match needs.
    pub conditions: Vec<Expr>,
}

impl JoinFacts {
    fn key(&self, side: Side) -> Option<&Key> {
        if side == Side::Left { self.left.as_ref() } else { self.right.as_ref() }
    }

    /// For each part of a side's key, the equality that fixes it, if all have one.
    pub fn fixed_parts(&self, side: Side) -> Option<Vec<usize>> {
        let fixes = |part: &Part, equality: &Equality| {
            part.equal.contains(equality.side(side)) && equality.tells_apart(side)
        };
        let parts = self.key(side)?.parts.iter();
        parts
            .map(|part| self.equalities.iter().position(|equality| fixes(part, equality)))
            .collect()
    }

    /// Whether a row of the other side matches at most one row of this side, if it is a table.
    fn matches_one(&self, side: Side) -> bool {
        let window = self.key(side).and_then(|key| key.window.as_ref());
        let fixed = |bound| self.equalities.iter().any(|equality| equality.side(side) == bound);
        self.fixed_parts(side).is_some()
            && window.is_none_or(|window| {
                fixed(&window.start) && (window.kind != WindowedKey::Session || fixed(&window.end))
            })
    }

    /// Two windowed inputs that are joined by key meet only in the same window, unless the join
    /// itself speaks of their bounds. Windows of fixed length are known by their start.
    pub fn pair_windows(&mut self) {
        let Some((left, right)) = self.windows() else { return };
        let bounds = [&left.start, &left.end, &right.start, &right.end];
        let sides = self.equalities.iter().flat_map(|equality| [&equality.left, &equality.right]);
        let stated = sides.chain(&self.conditions).any(|e| e.contains(&|e| bounds.contains(&e)));
        if stated || self.fixed_parts(Side::Left).and(self.fixed_parts(Side::Right)).is_none() {
            return;
        }
        let mut pairs = vec![Equality { left: left.start.clone(), right: right.start.clone() }];
        if [left.kind, right.kind].contains(&WindowedKey::Session) {
            pairs.push(Equality { left: left.end.clone(), right: right.end.clone() });
        }
        self.equalities.extend(pairs);
    }

    fn windows(&self) -> Option<(&Bounds, &Bounds)> {
        self.left.as_ref()?.window.as_ref().zip(self.right.as_ref()?.window.as_ref())
    }

    /// A joined stream is keyed by the left key if it was joined on that, or else by the first
    /// equality.
    pub fn stream_key(&self) -> Result<Option<Key>, TypeError> {
        if self.equalities.is_empty() {
            let kept = self.left.clone().filter(|_| !self.kind.keeps_unmatched_right());
            return Ok(kept.map(|key| Key { original: false, ..key }));
        }
        self.shared_key(&self.fixed_parts(Side::Left).unwrap_or(vec![0])).map(Some)
    }

    /// The shortest key that is sure to be unique among the rows of a joined table.
    pub fn table_key(&self) -> Result<Option<Key>, TypeError> {
        let (one_left, one_right) = (self.matches_one(Side::Left), self.matches_one(Side::Right));
        if one_right && !self.kind.keeps_unmatched_right() {
            return Ok(self.extended(Side::Left));
        }
        if one_left && !self.kind.keeps_unmatched_left() {
            return Ok(self.extended(Side::Right));
        }
        let (Some(left), Some(right)) = (&self.left, &self.right) else { return Ok(None) };
        if self.kind == JoinKind::Full {
            // An unmatched row with a NULL key on one side would look like one on the other.
            if left.nullable && right.nullable {
                return Ok(None);
            }
            if let Some(fixed) = self.fixed_parts(Side::Left)
                && one_left
                && one_right
                && self.joins_only_keys(&fixed)
            {
                let nullable = left.nullable || right.nullable;
                return Ok(Some(Key { nullable, ..self.shared_key(&fixed)? }));
            }
        }
        let parts = [left.clone().flattened(), right.clone().flattened()].concat();
        Ok(Some(Key::new(parts, None)))
    }

    /// Whether rows with equal keys always match.
    fn joins_only_keys(&self, fixed: &[usize]) -> bool {
        let bounds = self.windows().map(|(l, r)| [(&l.start, &r.start), (&l.end, &r.end)]);
        let of_right = self.fixed_parts(Side::Right).unwrap_or_default();
        self.conditions.is_empty()
            && self.equalities.iter().enumerate().all(|(index, Equality { left, right })| {
                fixed.contains(&index) && of_right.contains(&index)
                    || bounds.is_some_and(|bounds| bounds.contains(&(left, right)))
            })
    }

    /// One side's key, with what the join makes equal to its parts.
    fn extended(&self, side: Side) -> Option<Key> {
        let mut key = Key { original: false, ..self.key(side)?.clone() };
        for part in &mut key.parts {
            for equality in &self.equalities {
                if part.stand_ins.contains(equality.side(side)) {
                    self.absorb(part, equality, side);
                }
            }
        }
        Some(key)
    }

    /// Adds to a part of one side what an equality says of the other.
    fn absorb(&self, part: &mut Part, equality: &Equality, side: Side) {
        let other = self.part_of(equality, side.other());
        if other.value.ty() != part.value.ty() {
            return;
        }
        if self.kind == JoinKind::Inner {
            part.equal.extend(other.equal);
        }
        let place = if side == Side::Left { part.stand_ins.len() } else { 0 };
        part.stand_ins.splice(place..place, other.stand_ins);
    }

    /// One side of an equality, with all that is known to stand for it.
    fn part_of(&self, equality: &Equality, side: Side) -> Part {
        let value = equality.side(side);
        let mut parts = self.key(side).into_iter().flat_map(|key| &key.parts);
        match parts.find(|part| part.stand_ins.contains(value)) {
            Some(part) if part.equal.contains(value) => part.clone(),
            Some(part) => {
                Part { stand_ins: part.stand_ins.clone(), ..Part::new(value.clone(), None) }
            }
            None => Part::new(value.clone(), None),
        }
    }

    /// The key whose parts are the values on which these equalities agree.
    fn shared_key(&self, equalities: &[usize]) -> Result<Key, TypeError> {
        let either = |left: &Expr, right: &Expr| match self.kind {
            JoinKind::Full => Expr::coalesce(vec![left.clone(), right.clone()]),
            JoinKind::Right => Ok(right.clone()),
            _ => Ok(left.clone()),
        };
        let side = if self.kind == JoinKind::Right { Side::Right } else { Side::Left };
        let parts = equalities.iter().map(|&index| {
            let equality = &self.equalities[index];
            if self.kind == JoinKind::Full {
                return Ok(Part::new(either(&equality.left, &equality.right)?, None));
            }
            let mut part = self.part_of(equality, side);
            self.absorb(&mut part, equality, side);
            Ok(part)
        });
        let parts = parts.collect::<Result<_, TypeError>>()?;
        let paired = |(left, right): &(&Bounds, &Bounds)| {
            self.equalities.iter().any(|pair| pair.left == left.start && pair.right == right.start)
        };
        let window = match self.windows().filter(paired) {
            Some((left, right)) => Some(Bounds {
                kind: if side == Side::Left { left.kind } else { right.kind },
                start: either(&left.start, &right.start)?,
                end: either(&left.end, &right.end)?,
            }),
            None => None,
        };
        Ok(Key::new(parts, window))
    }
}
