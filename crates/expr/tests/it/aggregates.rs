use freshet_data::{Datum, Decimal, Packer, Position, Type, Value};
use freshet_expr::Semantics::{self, Ksqldb, Standard};
use freshet_expr::{Accumulators, AggregateCall, Context, Expr};
use proptest::prelude::*;

use crate::{seeded, text};

/// A call on one column of type `ty`, followed by numeric parameters.
fn call(name: &str, ty: Type, parameters: &[&str], mode: Semantics) -> AggregateCall {
    let columns = vec![Expr::column(0, ty); if name == "CORRELATION" { 2 } else { 1 }];
    let args = columns.into_iter().chain(parameters.iter().map(|text| Expr::number(text).unwrap()));
    AggregateCall::new(name, args.collect(), false, None, mode).unwrap()
}

fn at(offset: usize) -> Position {
    Position { offset: offset as u64, ..Position::default() }
}

fn saved(accumulators: &dyn Accumulators, slot: usize) -> Value {
    Value::build(|out: &mut Packer<'_>| accumulators.save(slot, out))
}

/// The state of `values`, dealt among `parts` slots that are then merged, last first.
fn state(call: &AggregateCall, values: &[Datum<'_>], parts: usize) -> Value {
    let mut accumulators = call.accumulators();
    accumulators.resize(parts + 1);
    for (index, value) in values.iter().enumerate() {
        let args = vec![*value; call.args.len()];
        accumulators.update(index % parts, &args, 1, &at(index)).unwrap();
    }
    for part in (0..parts).rev() {
        let state = saved(&*accumulators, part);
        accumulators.merge(parts, state.datum());
    }
    saved(&*accumulators, parts)
}

fn result(call: &AggregateCall, values: &[Datum<'_>], parts: usize) -> String {
    let (state, cx) = (state(call, values, parts), Context::default());
    call.finish(state.datum(), &cx).map_or("fails".into(), |value| text(value, call.ty()))
}

#[test]
fn results_follow_the_semantics() {
    let mixed =
        [Some(3), None, Some(1), Some(3), Some(9)].map(|n| n.map_or(Datum::Null, Datum::Int));
    let (large, none) = ([Datum::Int(i32::MAX.into()); 2], [Datum::Null]);
    let cases: [(&str, &[&str], &[Datum<'_>], _); 17] = [
        ("SUM", &[], &large, ["4294967294", "-2"]),
        ("SUM", &[], &none, ["null", "0"]),
        ("AVG", &[], &large, ["2.147483647E9", "-1.0"]),
        ("AVG", &[], &none, ["null", "0.0"]),
        ("STDDEV_SAMP", &[], &mixed, ["3.4641016151377544", "12.0"]),
        ("STDDEV_SAMPLE", &[], &none, ["null", "0.0"]),
        ("CORRELATION", &[], &large, ["NaN"; 2]),
        ("COUNT_DISTINCT", &[], &mixed, ["3"; 2]),
        ("MAX", &[], &mixed, ["9"; 2]),
        ("MIN", &[], &mixed, ["1"; 2]),
        ("COLLECT_LIST", &[], &mixed, ["[3, null, 1, 3, 9]"; 2]),
        ("COLLECT_SET", &[], &mixed, ["[3, null, 1, 9]"; 2]),
        ("TOPK", &["3"], &mixed, ["[9, 3, 3]"; 2]),
        ("TOPKDISTINCT", &["3"], &mixed, ["[9, 3, 1]"; 2]),
        ("EARLIEST_BY_OFFSET", &["2"], &mixed, ["[3, 1]"; 2]),
        ("LATEST_BY_OFFSET", &["2"], &mixed, ["[3, 9]"; 2]),
        ("ATTR", &[], &large, ["2147483647"; 2]),
    ];
    for (name, parameters, values, expected) in cases {
        let results = [Standard, Ksqldb]
            .map(|mode| result(&call(name, Type::Int, parameters, mode), values, 2));
        assert_eq!(results, expected, "{name}");
    }
}

#[test]
fn a_total_overflows_only_if_its_result_does() {
    let sum = call("SUM", Type::BigInt, &[], Standard);
    assert_eq!(result(&sum, &[i64::MAX, 1, -2].map(Datum::Int), 2), (i64::MAX - 1).to_string());
    assert_eq!(result(&sum, &[i64::MAX, 1].map(Datum::Int), 1), "fails");
    let price = Value::build(|out| out.decimal(&Decimal::new(9950, 2)));
    let sum = |mode| call("SUM", Type::Decimal { precision: 4, scale: 2 }, &[], mode);
    assert_eq!(
        [Standard, Ksqldb].map(|mode| result(&sum(mode), &[price.datum(); 2], 2)),
        ["199.00", "fails"]
    );
}

#[test]
fn doubles_lose_nothing_to_cancellation() {
    let of = |name, values: &[f64]| {
        let values: Vec<_> = values.iter().copied().map(Datum::Double).collect();
        result(&call(name, Type::Double, &[], Standard), &values, 1)
    };
    assert_eq!(of("SUM", &[1e300, 1e-300, -1e300]), "1.0E-300");
    assert_eq!(of("SUM", &[0.1; 10]), "1.0");
    assert_eq!(of("AVG", &[1e308, 1e308]), "1.0E308");
    assert_eq!(of("SUM", &[f64::INFINITY, f64::NEG_INFINITY]), "NaN");
    assert_eq!(of("VAR_SAMP", &[1e15 + 1.0, 1e15 + 2.0, 1e15 + 3.0]), "1.0");
}

#[test]
fn parameters_must_be_sensible_constants() {
    let (column, number) = (Expr::column(0, Type::Int), |text| Expr::number(text).unwrap());
    for (name, parameter) in
        [("TOPK", column.clone()), ("TOPK", number("0")), ("APPROX_PERCENTILE", number("95"))]
    {
        assert!(
            AggregateCall::new(name, vec![column.clone(), parameter], false, None, Standard)
                .is_err()
        );
    }
}

#[test]
fn distinct_counts_are_within_three_standard_errors() {
    let estimate = call("APPROX_COUNT_DISTINCT", Type::BigInt, &[], Standard);
    for count in [0, 10, 2_000, 40_000, 200_000] {
        let values: Vec<_> = (0..count).chain(0..count / 2).map(Datum::Int).collect();
        let estimated: f64 = result(&estimate, &values, 3).parse().unwrap();
        assert!((estimated - count as f64).abs() <= 3.0 * 0.0081 * count as f64, "{estimated}");
    }
}

#[test]
fn percentiles_are_within_their_stated_error() {
    let sorted: Vec<_> = (-2000..8000).map(|n| f64::from(n).powi(3) * 0.37).collect();
    let values: Vec<_> = sorted.iter().copied().map(Datum::Double).collect();
    for (fraction, index) in [("0", 0), ("0.1", 999), ("0.5", 4999), ("0.99", 9899), ("1", 9999)] {
        let percentile = call("APPROX_PERCENTILE", Type::Double, &[fraction], Standard);
        let estimated: f64 = result(&percentile, &values, 3).parse().unwrap();
        assert!((estimated / sorted[index] - 1.0).abs() <= 0.008, "{fraction}: {estimated}");
    }
}

#[test]
fn frequent_values_are_found_among_many_rare_ones() {
    const ROWS: i64 = 30_000;
    let values: Vec<_> = (0..ROWS).map(|n| Datum::Int(if n % 10 == 0 { -1 } else { n })).collect();
    let top = call("APPROX_TOP_K", Type::BigInt, &["1"], Standard);
    assert!(state(&top, &values, 3).datum().list().unwrap().entries().count() <= 1000);
    let found = result(&top, &values, 3);
    let count = found.strip_prefix("[Struct{VALUE=-1,COUNT=").unwrap().trim_end_matches(['}', ']']);
    assert!((ROWS / 10 - ROWS / 1000..=ROWS / 10).contains(&count.parse().unwrap()), "{found}");
}

fn doubles() -> impl Strategy<Value = Vec<Datum<'static>>> {
    let double = prop_oneof![prop::num::f64::ANY, -1e3..1e3, (0..4).prop_map(f64::from)];
    prop::collection::vec(
        prop_oneof![9 => double.prop_map(Datum::Double), 1 => Just(Datum::Null)],
        0..12,
    )
}

const CALLS: [(&str, &[&str]); 15] = [
    ("COUNT", &[]),
    ("COUNT_DISTINCT", &[]),
    ("SUM", &[]),
    ("MIN", &[]),
    ("MAX", &[]),
    ("STDDEV_SAMP", &[]),
    ("CORRELATION", &[]),
    ("COLLECT_LIST", &[]),
    ("COLLECT_SET", &[]),
    ("TOPK", &["3"]),
    ("TOPKDISTINCT", &["3"]),
    ("EARLIEST_BY_OFFSET", &[]),
    ("LATEST_BY_OFFSET", &["2"]),
    ("ATTR", &[]),
    ("APPROX_PERCENTILE", &["0.5"]),
];

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn states_do_not_depend_on_splits_or_retractions(kept in doubles(), gone in doubles(), parts in 2..5usize) {
        for (name, parameters) in CALLS {
            let call = call(name, Type::Double, parameters, Standard);
            let whole = state(&call, &kept, 1);
            prop_assert_eq!(&state(&call, &kept, parts), &whole, "{}", name);
            if call.is_retractable() && !call.is_order_sensitive() {
                let mut accumulators = call.accumulators();
                accumulators.resize(2);
                for value in &gone {
                    accumulators.update(1, &vec![*value; call.args.len()], -1, &at(0)).unwrap();
                }
                let retracted = saved(&*accumulators, 1);
                accumulators.merge(0, retracted.datum());
                accumulators.merge(0, state(&call, &[&gone[..], &kept].concat(), parts).datum());
                prop_assert_eq!(&saved(&*accumulators, 0), &whole, "{}", name);
            }
        }
    }

    #[test]
    fn a_sum_is_the_true_total_rounded_once(terms in prop::collection::vec(-1e40..1e40f64, 1..8), small in -1.0..1.0f64) {
        const PLACES: usize = 200;
        let terms: Vec<_> = terms.iter().flat_map(|x| [*x, x * 1e-20, small]).collect();
        let digits = terms.iter().map(|x| format!("{x:.PLACES$}").parse::<Decimal>().unwrap().unscaled);
        let total = Decimal::new(digits.reduce(|a, b| a + b).unwrap(), PLACES as u32);
        let values: Vec<_> = terms.into_iter().map(Datum::Double).collect();
        let summed = result(&call("SUM", Type::Double, &[], Standard), &values, 2);
        prop_assert_eq!(summed.parse::<f64>(), total.to_string().parse());
    }
}
