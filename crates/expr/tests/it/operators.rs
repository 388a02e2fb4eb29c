use freshet_data::{Datum, Type};
use freshet_expr::Arithmetic::{self, Add, Divide, Multiply, Remainder, Subtract};
use freshet_expr::Comparison::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
use freshet_expr::Semantics::{self, Ksqldb, Standard};
use freshet_expr::{Compiled, Context, Expr, Function, TypeError};
use proptest::prelude::*;

use crate::{seeded, text};

type Built = Result<Expr, TypeError>;

fn number(text: &str) -> Expr {
    Expr::number(text).unwrap()
}

fn decimal(precision: u32, scale: u32) -> Type {
    Type::Decimal { precision, scale }
}

fn run(expr: &Expr, row: &[Datum<'_>]) -> String {
    let (compiled, cx) = (Compiled::new(expr), Context::default());
    match compiled.eval(row, &cx) {
        Ok(value) => text(value, expr.ty()) + if cx.has_notes() { " noted" } else { "" },
        Err(_) => "fails".into(),
    }
}

/// A `SELECT` item's results under the standard semantics and under ksqlDB's.
fn both(build: impl Fn(Semantics) -> Built) -> [String; 2] {
    [Standard, Ksqldb].map(|mode| run(&build(mode).unwrap().contained(mode), &[]))
}

#[test]
fn arithmetic_differs_on_overflow_and_rounding() {
    for (left, op, right, expected) in [
        ("2147483647", Add, "1", ["fails", "-2147483648"]),
        ("-9223372036854775808", Divide, "-1", ["fails", "-9223372036854775808"]),
        ("-7", Divide, "2", ["-3", "-3"]),
        ("7", Remainder, "0", ["fails", "null noted"]),
        ("1e0", Divide, "0", ["Infinity", "Infinity"]),
        ("2.0", Divide, "3.0", ["0.666667", "null noted"]),
        ("-1.0", Divide, "8.0", ["-0.125000", "-0.125000"]),
        ("1.50", Multiply, "3", ["4.50", "4.50"]),
        ("-7.25", Remainder, "2", ["-1.25", "-1.25"]),
    ] {
        let results = both(|mode| Expr::arithmetic(op, number(left), number(right), mode));
        assert_eq!(results, expected, "{left} {op} {right}");
    }
}

#[test]
fn decimal_results_have_room_for_every_value() {
    let ty = |op: Arithmetic| {
        let (left, right) = (Expr::column(0, decimal(4, 2)), Expr::column(1, Type::Int));
        Expr::arithmetic(op, left, right, Standard).unwrap().ty().clone()
    };
    let expected = [decimal(13, 2), decimal(15, 2), decimal(15, 13), decimal(4, 2)];
    assert_eq!([Add, Multiply, Divide, Remainder].map(ty), expected);
    assert_eq!(*number("0.05").ty(), decimal(3, 2));
}

#[test]
fn bare_decimals_are_exact_and_unpadded() {
    let bare = |text| number(text).cast(&Type::AnyDecimal, Standard).unwrap();
    let result = |op, a, b| run(&Expr::arithmetic(op, bare(a), bare(b), Standard).unwrap(), &[]);
    assert_eq!(result(Add, "0.10", "0.90"), "1");
    assert_eq!(result(Divide, "1", "8"), "0.125");
    assert_eq!(result(Divide, "2", "3"), "0.66666666666666666667");
}

#[test]
fn null_operands_differ() {
    let null = Expr::null;
    let equal = |mode| Expr::compare(Eq, null(Type::Int), number("1"), mode);
    assert_eq!(both(|mode| equal(mode)?.not(mode)), ["null", "true"]);
    let either = |mode| Expr::or(vec![null(Type::Boolean), Expr::boolean(true)], mode);
    assert_eq!(both(either), ["true", "null noted"]);
    let plus = |mode| Expr::arithmetic(Add, Expr::string("a"), null(Type::String), mode);
    assert_eq!(both(plus), ["null", "anull"]);
    assert_eq!(both(|mode| Expr::concat(Expr::string("a"), null(Type::Null), mode)), ["null", "a"]);
    let listed = |mode| number("1").in_list(vec![number("2"), null(Type::Null)], mode);
    assert_eq!(both(listed), ["null", "false"]);
}

#[test]
fn casts_differ_on_what_does_not_fit() {
    let string = Expr::string;
    let time = string("10:11:00.5").cast(&Type::Time, Standard).unwrap();
    for (value, ty, expected) in [
        (number("2147483648"), Type::Int, ["fails", "-2147483648"]),
        (number("18446744073709551617.5"), Type::BigInt, ["fails", "1"]),
        (number("-1.9"), Type::Int, ["-1", "-1"]),
        (number("1e10"), Type::Int, ["fails", "2147483647"]),
        (number("-0.25e0"), decimal(2, 1), ["-0.3", "-0.3"]),
        (number("9.96"), decimal(2, 1), ["fails", "null noted"]),
        (string(" maybe "), Type::Boolean, ["fails", "false"]),
        (string(" Y "), Type::Boolean, ["true", "true"]),
        (string("NaN"), Type::Double, ["fails", "null noted"]),
        (time, Type::String, ["10:11:00.500", "10:11"]),
    ] {
        assert_eq!(both(|mode| value.clone().cast(&ty, mode)), expected, "{value} as {ty}");
    }
}

#[test]
fn a_failing_item_spoils_only_itself_under_ksqldb() {
    let array = |mode| {
        let failing = Expr::arithmetic(Divide, number("1"), number("0"), mode)?;
        Expr::array(vec![failing, number("2")], mode)
    };
    assert_eq!(both(array), ["fails", "[null, 2] noted"]);
}

#[test]
fn literals_in_lists_give_way_to_the_lead() {
    let array = |items| Expr::array(items, Standard);
    assert_eq!(run(&array(vec![number("1"), Expr::string("2.5")]).unwrap(), &[]), "[1.0, 2.5]");
    assert!(array(vec![number("1"), Expr::string("one")]).is_err());
    assert!(array(vec![number("1"), Expr::column(0, Type::String)]).is_err());
    let record = |name: &str, n| Expr::structure(vec![(name.into(), number(n))], Standard).unwrap();
    let merged = array(vec![record("A", "1"), record("B", "2")]).unwrap();
    assert_eq!(run(&merged, &[]), "[Struct{A=1}, Struct{B=2}]");
    assert_eq!(run(&merged.subscript(number("-1")).unwrap().field("B").unwrap(), &[]), "2");
}

#[test]
fn inserted_constants_must_fit() {
    assert_eq!(run(&number("7").coerce(&decimal(3, 2)).unwrap(), &[]), "7.00");
    assert!(number("1.234").coerce(&decimal(3, 2)).is_err());
    assert!(number("2147483648").coerce(&Type::Int).is_err());
    assert!(Expr::string("7").coerce(&Type::Int).is_err());
}

#[test]
fn a_long_in_list_finds_its_members() {
    let items = (0..50_000).map(|n| Expr::bigint(2 * n)).collect();
    let listed = Expr::column(0, Type::Int).in_list(items, Standard).unwrap();
    assert_eq!([99_998, 99_999].map(|n| run(&listed, &[Datum::Int(n)])), ["true", "false"]);
}

#[test]
fn an_inner_lambda_sees_the_outer_parameter() {
    let transform = |first: usize, body: Expr| {
        let mut args = vec![Expr::array(vec![number("1"), number("10")], Standard).unwrap()];
        let types = Function::named("transform").unwrap().lambda_parameters(&args, 1).unwrap();
        args.push(Expr::lambda(first, types, body));
        Expr::call("transform", args, Standard).unwrap()
    };
    let [x, y] = [0, 1].map(|number| Expr::variable(number, Type::Int));
    let nested = transform(0, transform(1, Expr::arithmetic(Subtract, x, y, Standard).unwrap()));
    assert_eq!(run(&nested, &[]), "[[0, -9], [9, 0]]");
}

#[test]
fn refusals_advise() {
    let hint = |name, arg| Expr::call(name, vec![arg], Standard).unwrap_err().hint.unwrap();
    assert_eq!(hint("sqrtt", number("1")), "Did you mean SQRT?");
    assert_eq!(hint("sqrt", Expr::string("1")), "Use SQRT(DOUBLE).");
}

#[test]
fn folding_keeps_what_would_fail() {
    let compute = |op, a, b| Expr::arithmetic(op, number(a), number(b), Standard).unwrap();
    let above = |limit| Expr::compare(Gt, Expr::column(0, Type::Int), limit, Standard).unwrap();
    let both = Expr::all(vec![above(compute(Add, "1", "2")), above(compute(Divide, "1", "0"))]);
    assert_eq!(both.folded().display(&["N"]).to_string(), "(N > 3) AND (N > (1 / 0))");
}

fn like_model(text: &[char], pattern: &[char], across_lines: bool) -> bool {
    let wild = text.first().is_some_and(|&c| across_lines || c != '\n');
    let next = |pattern| like_model(&text[1..], pattern, across_lines);
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => like_model(text, rest, across_lines) || (wild && next(pattern)),
        ['_', rest @ ..] => wild && next(rest),
        ['!', literal, rest @ ..] | [literal, rest @ ..] => {
            text.first() == Some(literal) && next(rest)
        }
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn like_agrees_with_backtracking(text in "[aaé\n%]{0,5}", pattern in "[aé%%%__\n!]{0,5}") {
        let [chars, pattern_chars] = [&text, &pattern].map(|s| s.chars().collect::<Vec<_>>());
        for mode in [Standard, Ksqldb] {
            let expected = like_model(&chars, &pattern_chars, mode == Standard).to_string();
            for operand in [Expr::string(&pattern), Expr::column(1, Type::String)] {
                let like = Expr::column(0, Type::String).like(operand, Some('!'), mode).unwrap();
                prop_assert_eq!(&run(&like, &[Datum::Str(&text), Datum::Str(&pattern)]), &expected);
            }
        }
    }

    #[test]
    fn comparisons_agree_across_types_and_sides(
        a in -2..3i64,
        b in -2..3i64,
        suffix in prop::sample::select(&["", ".00", "e0"]),
        which in 0..6usize,
    ) {
        let (comparison, expected) =
            [(Eq, a == b), (NotEq, a != b), (Lt, a < b), (LtEq, a <= b), (Gt, a > b), (GtEq, a >= b)][which];
        let (column, constant) = (|i| Expr::column(i, Type::Int), |n| number(&format!("{n}{suffix}")));
        for (left, right) in [(column(0), constant(b)), (constant(a), column(1)), (column(0), column(1))] {
            let compared = Expr::compare(comparison, left, right, Standard).unwrap();
            prop_assert_eq!(run(&compared, &[a, b].map(Datum::Int)), expected.to_string());
        }
    }
}
