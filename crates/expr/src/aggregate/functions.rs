//! The aggregates' declarations.

use super::Extreme;
use super::resolve::*;
use crate::Param::{Any, Array, BigInt, Boolean, Decimal, Double, Int, Map, String, T};
use crate::Semantics::{Ksqldb, Standard};
use crate::{Function, Kind, Overload};

/// The rows that the aggregates' examples read, in order, as `(n INT, s STRING)`.
pub const EXAMPLE_ROWS: [(i64, &str); 4] = [(3, "a"), (1, "b"), (3, "a"), (9, "c")];

pub(crate) const FUNCTIONS: &[Function] = &[
    Function {
        name: "COUNT",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The number of rows, or of those where the argument is not NULL.",
        example: ("COUNT(*)", "4"),
        overloads: &[
            Overload::aggregate(&[], BigInt, count),
            Overload::aggregate(&[Any, Any], BigInt, count).variadic(),
        ],
    },
    Function {
        name: "COUNT_DISTINCT",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The number of distinct values, NULL aside. Under ksqlDB's semantics it is the \
              estimate that APPROX_COUNT_DISTINCT gives.",
        example: ("COUNT_DISTINCT(s)", "3"),
        overloads: &[Overload::aggregate(&[Any], BigInt, count_distinct)],
    },
    Function {
        name: "SUM",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The total, exact until it is rounded once; NULL if there are no values. A DECIMAL \
              gains 19 digits. Under ksqlDB's semantics the type stays, integers wrap, and no \
              values give 0.",
        example: ("SUM(n)", "16"),
        overloads: &[
            Overload::aggregate(&[Int], BigInt, total::<false>).only(Standard),
            Overload::aggregate(&[Int], Int, total::<false>).only(Ksqldb),
            Overload::aggregate(&[BigInt], BigInt, total::<false>),
            Overload::aggregate(&[Decimal], Decimal, total::<false>),
            Overload::aggregate(&[Double], Double, total::<false>),
        ],
    },
    Function {
        name: "SUM_LIST",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "As SUM, over the items of every array.",
        example: ("SUM_LIST(ARRAY[n, 1])", "20"),
        overloads: &[
            Overload::aggregate(&[Array(&Int)], BigInt, total::<false>).only(Standard),
            Overload::aggregate(&[Array(&Int)], Int, total::<false>).only(Ksqldb),
            Overload::aggregate(&[Array(&BigInt)], BigInt, total::<false>),
            Overload::aggregate(&[Array(&Decimal)], Decimal, total::<false>),
            Overload::aggregate(&[Array(&Double)], Double, total::<false>),
        ],
    },
    Function {
        name: "AVG",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The mean; NULL if there are no values. Under ksqlDB's semantics a total of \
              integers wraps, and no values give 0.",
        example: ("AVG(n)", "4.0"),
        overloads: &[
            Overload::aggregate(&[Int], Double, total::<true>),
            Overload::aggregate(&[BigInt], Double, total::<true>),
            Overload::aggregate(&[Decimal], Double, total::<true>),
            Overload::aggregate(&[Double], Double, total::<true>),
        ],
    },
    Function {
        name: "MIN",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The least value, NULL aside.",
        example: ("MIN(n)", "1"),
        overloads: &[Overload::aggregate(&[T], T, |args, _| extreme(Extreme::Min, args))],
    },
    Function {
        name: "MAX",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The greatest value, NULL aside.",
        example: ("MAX(s)", "c"),
        overloads: &[Overload::aggregate(&[T], T, |args, _| extreme(Extreme::Max, args))],
    },
    Function {
        name: "STDDEV_SAMPLE",
        aliases: &["STDDEV"],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The standard deviation of a sample. Fewer than two values give NULL, or 0 under \
              ksqlDB's semantics.",
        example: ("STDDEV_SAMPLE(n)", "3.4641016151377544"),
        overloads: &[
            Overload::aggregate(&[BigInt], Double, spread::<true, true>),
            Overload::aggregate(&[Double], Double, spread::<true, true>),
        ],
    },
    Function {
        name: "STDDEV_SAMP",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "As STDDEV_SAMPLE. Under ksqlDB's semantics it gives the variance instead.",
        example: ("STDDEV_SAMP(n)", "3.4641016151377544"),
        overloads: &[
            Overload::aggregate(&[BigInt], Double, stddev_samp),
            Overload::aggregate(&[Double], Double, stddev_samp),
        ],
    },
    Function {
        name: "STDDEV_POP",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The standard deviation of a whole population.",
        example: ("STDDEV_POP(n)", "3.0"),
        overloads: &[
            Overload::aggregate(&[BigInt], Double, spread::<false, true>),
            Overload::aggregate(&[Double], Double, spread::<false, true>),
        ],
    },
    Function {
        name: "VAR_SAMP",
        aliases: &["VARIANCE"],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The variance of a sample.",
        example: ("VAR_SAMP(n)", "12.0"),
        overloads: &[
            Overload::aggregate(&[BigInt], Double, spread::<true, false>),
            Overload::aggregate(&[Double], Double, spread::<true, false>),
        ],
    },
    Function {
        name: "VAR_POP",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The variance of a whole population.",
        example: ("VAR_POP(n)", "9.0"),
        overloads: &[
            Overload::aggregate(&[BigInt], Double, spread::<false, false>),
            Overload::aggregate(&[Double], Double, spread::<false, false>),
        ],
    },
    Function {
        name: "CORRELATION",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "Pearson's correlation of the pairs that hold no NULL; NaN if it is undefined.",
        example: ("CORRELATION(n, 1 - n)", "-1.0"),
        overloads: &[
            Overload::aggregate(&[BigInt, BigInt], Double, correlation),
            Overload::aggregate(&[Double, Double], Double, correlation),
        ],
    },
    Function {
        name: "COLLECT_LIST",
        aliases: &["ARRAY_AGG"],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "Every value, NULL included, in the order of arrival. When a table's row goes, the \
              last equal value does.",
        example: ("COLLECT_LIST(n)", "[3, 1, 3, 9]"),
        overloads: &[Overload::aggregate(&[T], Array(&T), collect_list)],
    },
    Function {
        name: "COLLECT_SET",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The distinct values, NULL included, in the order of arrival.",
        example: ("COLLECT_SET(n)", "[3, 1, 9]"),
        overloads: &[Overload::aggregate(&[T], Array(&T), collect_set)],
    },
    Function {
        name: "HISTOGRAM",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "How often each value occurs, NULL aside. Under ksqlDB's semantics NULL counts, and \
              values beyond the first 1,000 do not.",
        example: ("HISTOGRAM(s)", "{a=2, b=1, c=1}"),
        overloads: &[Overload::aggregate(&[String], Map(&String, &BigInt), histogram)],
    },
    Function {
        name: "TOPK",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The k greatest values, greatest first, NULL aside. Further columns may come before \
              k; each item is then a struct of `sort_col`, `col0`, `col1` and so on.",
        example: ("TOPK(n, 3)", "[9, 3, 3]"),
        overloads: &[
            Overload::aggregate(&[T, Int], Array(&T), top_values),
            Overload::aggregate(&[Any, Any, Any, Any], Array(&Any), top_values).variadic(),
        ],
    },
    Function {
        name: "TOPKDISTINCT",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The k greatest distinct values, greatest first, NULL aside.",
        example: ("TOPKDISTINCT(n, 3)", "[9, 3, 1]"),
        overloads: &[Overload::aggregate(&[T, Int], Array(&T), top_distinct)],
    },
    Function {
        name: "EARLIEST_BY_OFFSET",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The first value to arrive or, given a number, an array of the first so many. NULLs \
              are skipped unless the last argument is FALSE.",
        example: ("EARLIEST_BY_OFFSET(n, 2)", "[3, 1]"),
        overloads: &[
            Overload::aggregate(&[T], T, earliest),
            Overload::aggregate(&[T, Boolean], T, earliest),
            Overload::aggregate(&[T, Int], Array(&T), earliest),
            Overload::aggregate(&[T, Int, Boolean], Array(&T), earliest),
        ],
    },
    Function {
        name: "LATEST_BY_OFFSET",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The last value to arrive or, given a number, an array of the last so many, oldest \
              first. NULLs are skipped unless the last argument is FALSE.",
        example: ("LATEST_BY_OFFSET(s)", "c"),
        overloads: &[
            Overload::aggregate(&[T], T, latest),
            Overload::aggregate(&[T, Boolean], T, latest),
            Overload::aggregate(&[T, Int], Array(&T), latest),
            Overload::aggregate(&[T, Int, Boolean], Array(&T), latest),
        ],
    },
    Function {
        name: "ATTR",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The value that all rows share, or NULL if they differ.",
        example: ("ATTR(n > 0)", "true"),
        overloads: &[Overload::aggregate(&[T], T, attr)],
    },
    Function {
        name: "APPROX_COUNT_DISTINCT",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "An estimate of the number of distinct values, NULL aside, with a standard error of \
              0.81%. It keeps at most 16 KiB for a group.",
        example: ("APPROX_COUNT_DISTINCT(s)", "3"),
        overloads: &[Overload::aggregate(&[Any], BigInt, cardinality)],
    },
    Function {
        name: "APPROX_PERCENTILE",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The least value that the given fraction of values, from 0 to 1, does not exceed, \
              within 0.8% of its size. It keeps at most 64 counters for each power of two that \
              the values span, however many there are.",
        example: ("APPROX_PERCENTILE(n, 0.5)", "3.0"),
        overloads: &[Overload::aggregate(&[Double, Double], Double, percentile)],
    },
    Function {
        name: "APPROX_TOP_K",
        aliases: &[],
        kind: Kind::Aggregate,
        category: "Aggregates",
        doc: "The k most frequent values, NULL aside, as structs of VALUE and COUNT. It keeps c \
              counters, the greater of 1,000 and 10k. Counts are exact for up to c distinct \
              values; otherwise, of n rows, they are at most n/c too low.",
        example: ("APPROX_TOP_K(s, 1)", "[Struct{VALUE=a,COUNT=2}]"),
        overloads: &[Overload::aggregate(&[T, Int], Array(&Any), frequent)],
    },
];
