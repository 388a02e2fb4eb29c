//! Functions that apply a lambda to each item of an array or entry of a map.

use freshet_data::Datum;

use super::java::hash_order;
use super::maps::checked_key;
use crate::Semantics::{Ksqldb, Standard};
use crate::eval::Lazy;
use crate::function::Param::{self, Array, Boolean, K, Lambda, Map, T, U, V};
use crate::{EvalError, Kind, Outcome, Overload};

const MAP: Param = Map(&K, &V);
const MAP_TRANSFORM: &[Param] = &[MAP, Lambda(&[K, V], &T), Lambda(&[K, V], &U)];

functions! { Kind::Scalar, "Lambdas";
    /// Applies a lambda to each item of an array. A map takes two, for the new key and the new
    /// value, and the new keys must differ.
    TRANSFORM: "TRANSFORM(ARRAY[1, 2], x => x + 1)" => "[2, 3]" [
        Overload::lazy(&[Array(&T), Lambda(&[T], &U)], Array(&U), transform_array),
        Overload::lazy(MAP_TRANSFORM, Map(&T, &U), transform_map::<true>).only(Standard),
        Overload::lazy(MAP_TRANSFORM, Map(&T, &U), transform_map::<false>).only(Ksqldb),
    ]
    /// The items of an array, or the entries of a map, for which a lambda is TRUE.
    FILTER: "FILTER(ARRAY[1, 2, 3], x => x > 1)" => "[2, 3]" [
        Overload::lazy(&[Array(&T), Lambda(&[T], &Boolean)], Array(&T), filter_array),
        Overload::lazy(&[MAP, Lambda(&[K, V], &Boolean)], MAP, filter_map::<true>).only(Standard),
        Overload::lazy(&[MAP, Lambda(&[K, V], &Boolean)], MAP, filter_map::<false>).only(Ksqldb),
    ]
    /// Folds an array or a map into a state, from an initial one. A NULL collection gives the
    /// initial state, and a NULL initial state gives NULL.
    REDUCE: "REDUCE(ARRAY[1, 2, 3], 0, (sum, x) => sum + x)" => "6" [
        Overload::lazy(&[Array(&T), U, Lambda(&[U, T], &U)], U, reduce_array),
        Overload::lazy(&[MAP, U, Lambda(&[U, K, V], &U)], U, reduce_map),
    ]
}

fn transform_array<'a>(call: &Lazy<'a, '_>) -> Outcome<'a> {
    let Some(items) = call.eval(0)?.list() else { return Ok(Datum::Null) };
    call.cx().list(|out| {
        items.iter().try_for_each(|item| {
            out.push(call.apply(1, &[item])?);
            call.cx().check_size(out.mark())
        })
    })
}

/// ksqlDB collects entries in a way that admits no NULL value.
fn checked_value<const NULLS: bool>(value: Datum<'_>) -> Outcome<'_> {
    match value {
        Datum::Null if !NULLS => Err(EvalError::new("a lambda left a NULL value in a map")),
        _ => Ok(value),
    }
}

fn transform_map<'a, const NULLS: bool>(call: &Lazy<'a, '_>) -> Outcome<'a> {
    let Some(map) = call.eval(0)?.list() else { return Ok(Datum::Null) };
    let result = call.cx().map(|out| {
        map.entries().try_for_each(|(key, value)| {
            out.push(checked_key(call.apply(1, &[key, value])?)?);
            out.push(checked_value::<NULLS>(call.apply(2, &[key, value])?)?);
            call.cx().check_size(out.mark())
        })
    })?;
    if result.list().is_some_and(|result| result.iter().count() < map.iter().count()) {
        return Err(EvalError::new("TRANSFORM gave two entries the same key"));
    }
    Ok(result)
}

fn filter_array<'a>(call: &Lazy<'a, '_>) -> Outcome<'a> {
    let Some(items) = call.eval(0)?.list() else { return Ok(Datum::Null) };
    call.cx().list(|out| {
        for item in items.iter() {
            if call.apply(1, &[item])? == Datum::Bool(true) {
                out.push(item);
            }
        }
        Ok(())
    })
}

fn filter_map<'a, const NULLS: bool>(call: &Lazy<'a, '_>) -> Outcome<'a> {
    let Some(map) = call.eval(0)?.list() else { return Ok(Datum::Null) };
    call.cx().map(|out| {
        for (key, value) in map.entries() {
            if call.apply(1, &[key, value])? == Datum::Bool(true) {
                out.extend([key, checked_value::<NULLS>(value)?]);
            }
        }
        Ok(())
    })
}

fn reduce_array<'a>(call: &Lazy<'a, '_>) -> Outcome<'a> {
    let (items, initial) = (call.eval(0)?.list(), call.eval(1)?);
    let items = items.filter(|_| !initial.is_null()).unwrap_or_default();
    items.iter().try_fold(initial, |state, item| call.apply(2, &[state, item]))
}

fn reduce_map<'a>(call: &Lazy<'a, '_>) -> Outcome<'a> {
    let (map, initial) = (call.eval(0)?.list(), call.eval(1)?);
    let map = map.filter(|_| !initial.is_null()).unwrap_or_default();
    let entries = hash_order::entries(map, call.cx().arena());
    entries.iter().try_fold(initial, |state, &(key, value)| call.apply(2, &[state, key, value]))
}
