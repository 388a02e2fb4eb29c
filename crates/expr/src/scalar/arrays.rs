//! Functions of arrays. Here a NULL item equals another NULL.

use bumpalo::collections::{CollectIn, Vec as Items};
use freshet_data::{Datum, Type};

use super::arguments::{Arguments, array, count};
use super::choice::{greatest, least};
use crate::function::Param::{self, Array, BigInt, Boolean, Int, String, T};
use crate::function::{Prepared, prepared};
use crate::{Context, Conversion, EvalError, Expr, Kind, Outcome, Overload, write_text};

const ITEMS: Param = Array(&T);
const MAX_SERIES: i128 = 5_000_000;

functions! { Kind::Scalar, "Arrays";
    /// The number of items.
    ARRAY_LENGTH: "ARRAY_LENGTH(ARRAY[5, 6])" => "2" [
        Overload::eval(&[ITEMS], Int, |a, _| count(a.list(0).iter().count())),
    ]
    /// The greatest item that is not NULL.
    ARRAY_MAX: "ARRAY_MAX(ARRAY[1, NULL, 3])" => "3" [
        Overload::eval(&[ITEMS], T, |a, _| Ok(greatest(a.list(0).iter()))),
    ]
    /// The least item that is not NULL.
    ARRAY_MIN: "ARRAY_MIN(ARRAY[1, NULL, 3])" => "1" [
        Overload::eval(&[ITEMS], T, |a, _| Ok(least(a.list(0).iter()))),
    ]
    /// Whether an item equals the value, which may be NULL. FALSE for a NULL array.
    ARRAY_CONTAINS: "ARRAY_CONTAINS(ARRAY[1, 2], 2)" => "true" [
        Overload::eval(&[ITEMS, T], Boolean, |a, _| {
            Ok(Datum::Bool(a.list(0).iter().any(|item| item == a[1])))
        })
        .takes_nulls(),
    ]
    /// The array without the items that equal the value, which may be NULL.
    ARRAY_REMOVE: "ARRAY_REMOVE(ARRAY[1, 2, 1], 1)" => "[2]" [
        Overload::eval(&[ITEMS, T], ITEMS, |a, cx| {
            let Some(items) = a[0].list() else { return Ok(Datum::Null) };
            array(cx, items.iter().filter(|&item| item != a[1]))
        })
        .takes_nulls(),
    ]
    /// Each item once, in the order of first occurrence.
    ARRAY_DISTINCT: "ARRAY_DISTINCT(ARRAY[2, 1, 2])" => "[2, 1]" [
        Overload::eval(&[ITEMS], ITEMS, |a, cx| distinct(a.list(0).iter(), cx)),
    ]
    /// The distinct items of either array.
    ARRAY_UNION: "ARRAY_UNION(ARRAY[1, 2], ARRAY[2, 3])" => "[1, 2, 3]" [
        Overload::eval(&[ITEMS, ITEMS], ITEMS, |a, cx| {
            distinct(a.list(0).iter().chain(a.list(1).iter()), cx)
        }),
    ]
    /// The distinct items of the first array that are in the second.
    ARRAY_INTERSECT: "ARRAY_INTERSECT(ARRAY[1, 2], ARRAY[2, 3])" => "[2]" [
        Overload::eval(&[ITEMS, ITEMS], ITEMS, by_membership::<true>),
    ]
    /// The distinct items of the first array that are not in the second.
    ARRAY_EXCEPT: "ARRAY_EXCEPT(ARRAY[1, 2], ARRAY[2, 3])" => "[1]" [
        Overload::eval(&[ITEMS, ITEMS], ITEMS, by_membership::<false>),
    ]
    /// One array after the other. NULL only if both are.
    ARRAY_CONCAT: "ARRAY_CONCAT(ARRAY[1, 2], ARRAY[2])" => "[1, 2, 2]" [
        Overload::eval(&[ITEMS, ITEMS], ITEMS, |a, cx| match a {
            [Datum::Null, only] | [only, Datum::Null] => Ok(*only),
            _ => array(cx, a.list(0).iter().chain(a.list(1).iter())),
        })
        .takes_nulls(),
    ]
    /// Sorts `'ASC'` (the default) or `'DESC'`, with NULLs last.
    ARRAY_SORT: "ARRAY_SORT(ARRAY[1, NULL, 3], 'DESC')" => "[3, 1, null]" [
        Overload::eval(&[ITEMS], ITEMS, sort),
        Overload::eval(&[ITEMS, String], ITEMS, sort),
    ]
    /// The items as text, with a delimiter (by default a comma) between them.
    ARRAY_JOIN: "ARRAY_JOIN(ARRAY[1, 2], '+')" => "1+2" [
        Overload::prepare(&[ITEMS], String, join),
        Overload::prepare(&[ITEMS, String], String, join).takes_nulls(),
    ]
    /// The items between two positions, from 1 and inclusive. A NULL bound is open, and one out
    /// of range gives NULL.
    SLICE: "SLICE(ARRAY[5, 6, 7], 2, 3)" => "[6, 7]" [
        Overload::eval(&[ITEMS, Int, Int], ITEMS, slice).takes_nulls(),
    ]
    /// The numbers from the first to the second, inclusive, by a step that defaults to 1 or -1.
    /// There may be at most 5,000,000.
    GENERATE_SERIES: "GENERATE_SERIES(1, 7, 3)" => "[1, 4, 7]" [
        Overload::eval(&[Int, Int], Array(&Int), series),
        Overload::eval(&[Int, Int, Int], Array(&Int), series),
        Overload::eval(&[BigInt, BigInt], Array(&BigInt), series),
        Overload::eval(&[BigInt, BigInt, BigInt], Array(&BigInt), series),
    ]
}

fn distinct<'a>(items: impl Iterator<Item = Datum<'a>>, cx: &'a Context) -> Outcome<'a> {
    let mut placed: Items<_> = items.zip(0usize..).collect_in(cx.arena());
    placed.sort_unstable();
    placed.dedup_by_key(|&mut (item, _)| item);
    placed.sort_unstable_by_key(|&(_, place)| place);
    array(cx, placed.iter().map(|&(item, _)| item))
}

fn sorted<'a>(array: Datum<'a>, cx: &'a Context) -> Items<'a, Datum<'a>> {
    let mut items: Items<_> = [array].list(0).iter().collect_in(cx.arena());
    items.sort_unstable();
    items
}

fn by_membership<'a, const MEMBERS: bool>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let others = sorted(args[1], cx);
    distinct(args.list(0).iter().filter(|item| others.binary_search(item).is_ok() == MEMBERS), cx)
}

fn sort<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let direction = args.at(1).str().unwrap_or("ASC");
    let is_one_of =
        |names: [&str; 2]| names.iter().any(|name| name.eq_ignore_ascii_case(direction));
    let mut items = sorted(args[0], cx);
    if is_one_of(["DESC", "DESCENDING"]) {
        let present = items.partition_point(|item| !item.is_null());
        items[..present].reverse();
    } else if !is_one_of(["ASC", "ASCENDING"]) {
        return Ok(Datum::Null);
    }
    array(cx, items)
}

fn join(call: &Expr) -> Prepared {
    let ty = match call.args[0].ty() {
        Type::Array(item) => (**item).clone(),
        _ => Type::Null,
    };
    prepared(move |args, cx| {
        let Some(items) = args[0].list() else { return Ok(Datum::Null) };
        let delimiter = if args.len() > 1 { args.text(1) } else { "," };
        cx.text(|out| {
            items.iter().enumerate().try_for_each(|(index, item)| {
                out.push_str(if index == 0 { "" } else { delimiter });
                write_text(out, item, &ty, Conversion::Checked);
                cx.check_size(out.len())
            })
        })
    })
}

fn slice<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let Some(items) = args[0].list() else { return Ok(Datum::Null) };
    let length = items.iter().count() as i64;
    let (start, end) = (args[1].int().unwrap_or(1) - 1, args[2].int().unwrap_or(length));
    if start < 0 || start > end || end > length {
        return Ok(Datum::Null);
    }
    array(cx, items.iter().take(end as usize).skip(start as usize))
}

fn series<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let (first, last) = (i128::from(args.int(0)), i128::from(args.int(1)));
    let step = args.at(2).int().map_or(if last < first { -1 } else { 1 }, i128::from);
    if step == 0 || (last - first).signum() == -step.signum() {
        return Err(format!("a step of {step} does not lead from {first} to {last}").into());
    }
    let steps = (last - first) / step;
    if steps >= MAX_SERIES {
        return Err(EvalError::new("a series has at most 5,000,000 numbers"));
    }
    array(cx, (0..=steps).map(|index| Datum::Int((first + index * step) as i64)))
}
