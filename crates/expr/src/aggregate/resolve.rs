//! From a call's arguments, already of the declared types, to the method that computes it.

use freshet_data::{Datum, Field, Type};

use super::cardinality::Cardinality;
use super::lists::{Best, CollectList, CollectSet, Rank};
use super::moments::{Correlation, Variance};
use super::simple::Count;
use super::sum::Sum;
use super::tally::Tally;
use super::{Extreme, Method, Resolved};
use crate::check::decimal_type;
use crate::{Expr, Semantics, TypeError};

type Resolution = Result<Resolved, TypeError>;

/// The most keys in a histogram under ksqlDB's rules.
const HISTOGRAM_CAP: usize = 1000;
/// The digits that a total can gain over its terms, since their number fits in a `BIGINT`.
const SUM_HEADROOM: u32 = 19;

impl Resolved {
    fn new(method: Method, args: Vec<Expr>) -> Self {
        Self { method, args, parameters: Vec::new(), counts_distinct: false, ty: None }
    }
}

/// Takes the arguments from `first` on, which must be constants.
fn parameters(args: &mut Vec<Expr>, first: usize) -> Result<Vec<Expr>, TypeError> {
    let parameters: Vec<_> = args.drain(first..).map(Expr::folded).collect();
    match parameters.iter().position(|parameter| parameter.constant().is_none_or(Datum::is_null)) {
        Some(at) => Err(TypeError::new(format!(
            "argument {} must be a constant, and not NULL",
            first + at + 1
        ))),
        None => Ok(parameters),
    }
}

fn how_many(parameter: &Expr) -> Result<usize, TypeError> {
    let count = parameter.constant().and_then(Datum::int).filter(|_| *parameter.ty() == Type::Int);
    let count = count.filter(|count| *count > 0).map(|count| count as usize);
    count.ok_or_else(|| {
        TypeError::new(format!("the number of values must be a positive INTEGER, not {parameter}"))
    })
}

fn ordered(value: &Expr) -> Result<(), TypeError> {
    if value.ty().contains(&|ty| matches!(ty, Type::Map(..))) {
        return Err(TypeError::new(format!("values of {} have no order", value.ty())));
    }
    Ok(())
}

pub(super) fn count(args: Vec<Expr>, _: Semantics) -> Resolution {
    Ok(Resolved::new(Method::Count(Count), args))
}

pub(crate) fn custom(args: Vec<Expr>, _: Semantics) -> Resolution {
    Ok(Resolved::new(Method::Custom { is_order_sensitive: false }, args))
}

pub(super) fn count_distinct(args: Vec<Expr>, semantics: Semantics) -> Resolution {
    match semantics {
        Semantics::Standard => Ok(Resolved { counts_distinct: true, ..count(args, semantics)? }),
        Semantics::Ksqldb => cardinality(args, semantics),
    }
}

pub(super) fn cardinality(args: Vec<Expr>, _: Semantics) -> Resolution {
    Ok(Resolved::new(Method::Cardinality(Cardinality), args))
}

pub(super) fn total<const IS_MEAN: bool>(args: Vec<Expr>, semantics: Semantics) -> Resolution {
    let term = match args[0].ty() {
        Type::Array(item) => item,
        other => other,
    };
    let sum = Sum {
        is_mean: IS_MEAN,
        zero_when_empty: semantics == Semantics::Ksqldb,
        overflow: semantics.overflow(),
        is_narrow: *term == Type::Int,
    };
    let method = match term {
        Type::Double => Method::SumDoubles(sum),
        Type::Int | Type::BigInt => Method::SumIntegers(sum),
        _ => Method::SumDecimals(sum),
    };
    let ty = match (semantics, term) {
        _ if IS_MEAN => Type::Double,
        (Semantics::Standard, Type::Int) => Type::BigInt,
        (Semantics::Standard, Type::Decimal { precision, scale }) => {
            decimal_type(precision - scale + SUM_HEADROOM, *scale)
        }
        _ => term.clone(),
    };
    Ok(Resolved { ty: Some(ty), ..Resolved::new(method, args) })
}

pub(super) fn extreme(end: Extreme, args: Vec<Expr>) -> Resolution {
    ordered(&args[0])?;
    Ok(Resolved::new(Method::Extreme(end), args))
}

pub(super) fn spread<const IS_SAMPLE: bool, const IS_DEVIATION: bool>(
    args: Vec<Expr>,
    semantics: Semantics,
) -> Resolution {
    let variance = Variance {
        is_sample: IS_SAMPLE,
        is_deviation: IS_DEVIATION,
        zero_when_undefined: semantics == Semantics::Ksqldb,
    };
    Ok(Resolved::new(Method::Variance(variance), args))
}

pub(super) fn stddev_samp(args: Vec<Expr>, semantics: Semantics) -> Resolution {
    match semantics {
        Semantics::Standard => spread::<true, true>(args, semantics),
        Semantics::Ksqldb => spread::<true, false>(args, semantics),
    }
}

pub(super) fn correlation(args: Vec<Expr>, _: Semantics) -> Resolution {
    Ok(Resolved::new(Method::Correlation(Correlation), args))
}

pub(super) fn collect_list(args: Vec<Expr>, _: Semantics) -> Resolution {
    Ok(Resolved::new(Method::CollectList(CollectList { limit: usize::MAX }), args))
}

pub(super) fn collect_set(args: Vec<Expr>, _: Semantics) -> Resolution {
    Ok(Resolved::new(Method::CollectSet(CollectSet { limit: usize::MAX }), args))
}

pub(super) fn histogram(args: Vec<Expr>, semantics: Semantics) -> Resolution {
    let tally = match semantics {
        Semantics::Standard => Tally::Histogram,
        Semantics::Ksqldb => Tally::CappedHistogram(HISTOGRAM_CAP),
    };
    Ok(Resolved::new(Method::Tally(tally), args))
}

pub(super) fn attr(args: Vec<Expr>, _: Semantics) -> Resolution {
    Ok(Resolved::new(Method::Tally(Tally::Only), args))
}

pub(super) fn top_values(args: Vec<Expr>, semantics: Semantics) -> Resolution {
    top(Rank::Greatest, args, semantics)
}

pub(super) fn top_distinct(args: Vec<Expr>, semantics: Semantics) -> Resolution {
    top(Rank::GreatestDistinct, args, semantics)
}

pub(super) fn earliest(args: Vec<Expr>, _: Semantics) -> Resolution {
    by_offset(Rank::Earliest, args)
}

pub(super) fn latest(args: Vec<Expr>, _: Semantics) -> Resolution {
    by_offset(Rank::Latest, args)
}

/// A value, any other columns, and how many to keep.
fn top(rank: Rank, mut args: Vec<Expr>, semantics: Semantics) -> Resolution {
    ordered(&args[0])?;
    let columns = args.len() - 1;
    let parameters = parameters(&mut args, columns)?;
    let mut best = Best { rank, count: Some(how_many(&parameters[0])?), skips_nulls: true };
    if columns > 1 {
        let names = ["sort_col".into()].into_iter().chain((0..).map(|index| format!("col{index}")));
        args = vec![Expr::structure(names.zip(args).collect(), semantics)?];
        best.rank = Rank::GreatestFirstField;
    }
    let ty = Some(Type::array(args[0].ty().clone()));
    Ok(Resolved { parameters, ty, ..Resolved::new(Method::Best(best), args) })
}

/// A value, then perhaps how many to keep, then perhaps whether to skip NULLs.
fn by_offset(rank: Rank, mut args: Vec<Expr>) -> Resolution {
    let parameters = parameters(&mut args, 1)?;
    let count = parameters.iter().find(|parameter| *parameter.ty() == Type::Int);
    let skips_nulls = parameters.iter().find_map(|parameter| parameter.constant()?.bool());
    let best = Best {
        rank,
        count: count.map(how_many).transpose()?,
        skips_nulls: skips_nulls.unwrap_or(true),
    };
    Ok(Resolved { parameters, ..Resolved::new(Method::Best(best), args) })
}

pub(super) fn percentile(mut args: Vec<Expr>, _: Semantics) -> Resolution {
    let parameters = parameters(&mut args, 1)?;
    let fraction = parameters[0].constant().and_then(Datum::double);
    let Some(fraction) = fraction.filter(|fraction| (0.0..=1.0).contains(fraction)) else {
        return Err(TypeError::new(format!(
            "the fraction must be from 0 to 1, not {}",
            parameters[0]
        ))
        .hint("The 95th percentile is 0.95."));
    };
    Ok(Resolved {
        parameters,
        ..Resolved::new(Method::Tally(Tally::Percentile(fraction.to_bits())), args)
    })
}

pub(super) fn frequent(mut args: Vec<Expr>, _: Semantics) -> Resolution {
    let parameters = parameters(&mut args, 1)?;
    let method = Method::Tally(Tally::Frequent(how_many(&parameters[0])?));
    let fields = vec![Field::new("VALUE", args[0].ty().clone()), Field::new("COUNT", Type::BigInt)];
    Ok(Resolved {
        parameters,
        ty: Some(Type::array(Type::Struct(fields))),
        ..Resolved::new(method, args)
    })
}
