//! One function for each kind of evaluation.

use freshet_data::Datum;

use crate::function::Param::{Array, Double, Lambda, String, T, U};
use crate::function::prepared;
use crate::{Function, Kind, Overload};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        name: "SQRT",
        aliases: &[],
        kind: Kind::Scalar,
        category: "Numbers",
        doc: "The square root.",
        example: ("SQRT(9)", "3.0"),
        overloads: &[Overload::eval(&[Double], Double, |args, _| {
            Ok(args[0].double().map_or(Datum::Null, |x| Datum::Double(x.sqrt())))
        })],
    },
    Function {
        name: "UCASE",
        aliases: &["UPPER"],
        kind: Kind::Scalar,
        category: "Text",
        doc: "Converts text to upper case.",
        example: ("UCASE('weir')", "WEIR"),
        overloads: &[Overload::prepare(&[String], String, |_call| {
            prepared(|args, cx| {
                cx.text(|out| {
                    out.extend(args[0].str().unwrap_or("").chars().flat_map(char::to_uppercase));
                    Ok(())
                })
            })
        })],
    },
    Function {
        name: "TRANSFORM",
        aliases: &[],
        kind: Kind::Scalar,
        category: "Lambdas",
        doc: "Applies a lambda to each item.",
        example: ("TRANSFORM(ARRAY[1, 2], x => x + 1)", "[2, 3]"),
        overloads: &[Overload::lazy(&[Array(&T), Lambda(&[T], &U)], Array(&U), |call| {
            let Some(items) = call.eval(0)?.list() else { return Ok(Datum::Null) };
            call.cx().list(|out| {
                items.iter().try_for_each(|item| call.apply(1, &[item]).map(|x| out.push(x)))
            })
        })],
    },
];
