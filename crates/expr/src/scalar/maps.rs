//! Functions of maps.

use freshet_data::{Datum, Field, Type};

use super::arguments::{Arguments, array};
use super::java::hash_order;
use crate::function::Param::{self, Any, Array, Boolean, K, Map, V};
use crate::{Context, EvalError, Expr, Kind, Outcome, Overload, TypeError};

const MAP: Param = Map(&K, &V);

functions! { Kind::Scalar, "Maps";
    /// The map from the items of one array to those of another. Missing values are NULL.
    AS_MAP: "AS_MAP(ARRAY['a', 'b'], ARRAY[1])" => "{a=1, b=null}" [
        Overload::eval(&[Array(&K), Array(&V)], MAP, zip),
    ]
    /// The keys, in the order of Java's `HashMap`.
    MAP_KEYS: "MAP_KEYS(MAP('a' := 1, 'p' := 2))" => "[p, a]" [
        Overload::eval(&[MAP], Array(&K), |a, cx| {
            array(cx, hash_order::entries(a.list(0), cx.arena()).iter().map(|entry| entry.0))
        }),
    ]
    /// The values, in the order of `MAP_KEYS`.
    MAP_VALUES: "MAP_VALUES(MAP('a' := 1, 'p' := 2))" => "[2, 1]" [
        Overload::eval(&[MAP], Array(&V), |a, cx| {
            array(cx, hash_order::entries(a.list(0), cx.arena()).iter().map(|entry| entry.1))
        }),
    ]
    /// The entries of both maps, the second winning where they share a key. NULL only if both are.
    MAP_UNION: "MAP_UNION(MAP('a' := 1), MAP('a' := 2, 'b' := 3))" => "{a=2, b=3}" [
        Overload::eval(&[MAP, MAP], MAP, |a, cx| match a {
            [Datum::Null, only] | [only, Datum::Null] => Ok(*only),
            _ => cx.map(|out| {
                out.extend(a.list(0).iter().chain(a.list(1).iter()));
                Ok(())
            }),
        })
        .takes_nulls(),
    ]
    /// The entries as structs of `K` and `V`: by key if the second argument is TRUE, and otherwise
    /// in the order of `MAP_KEYS`.
    ENTRIES: "ENTRIES(MAP('a' := 1), TRUE)" => "[Struct{K=a,V=1}]" [
        Overload::eval(&[MAP, Boolean], Array(&Any), entries).typed_by(entries_type),
    ]
}

pub(super) fn checked_key(key: Datum<'_>) -> Outcome<'_> {
    if key.is_null() { Err(EvalError::new("a map's key cannot be NULL")) } else { Ok(key) }
}

fn zip<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let mut values = args.list(1).iter();
    cx.map(|out| {
        for key in args.list(0).iter() {
            out.extend([checked_key(key)?, values.next().unwrap_or(Datum::Null)]);
        }
        Ok(())
    })
}

fn entries_type(args: &[Expr]) -> Result<Type, TypeError> {
    let Type::Map(key, value) = args[0].ty().clone() else {
        return Err(TypeError::new("ENTRIES needs a map"));
    };
    Ok(Type::array(Type::Struct(vec![Field::new("K", *key), Field::new("V", *value)])))
}

fn entries<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let entries = hash_order::entries(args.list(0), cx.arena());
    if args[1] == Datum::Bool(true) {
        entries.sort_unstable_by_key(|entry| entry.0);
    }
    cx.list(|out| {
        entries.iter().for_each(|&(key, value)| out.list(|entry| entry.extend([key, value])));
        Ok(())
    })
}
