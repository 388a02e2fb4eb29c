//! Edge cases. The examples in the declarations are run as SQL, by the tests of the binary.

use freshet_data::{Datum, Position, Type};

use crate::Semantics::{self, Ksqldb, Standard};
use crate::{Compiled, Context, Conversion, Expr, Function, Kind, write_text};

/// A number, `NULL`, a unit, or else text.
fn argument(text: &str) -> Expr {
    match text.parse::<i64>() {
        Ok(number) if i32::try_from(number).is_ok() => Expr::literal(Datum::Int(number), Type::Int),
        Ok(number) => Expr::bigint(number),
        _ if text == "NULL" => Expr::null(Type::Null),
        _ => Expr::unit(text).or(Expr::number(text).ok()).unwrap_or_else(|| Expr::string(text)),
    }
}

fn call(name: &str, args: &[&str], semantics: Semantics) -> Result<String, String> {
    let args = args.iter().map(|text| argument(text)).collect();
    let expr = Expr::call(name, args, semantics).map_err(|error| error.to_string())?;
    let (compiled, mut cx, mut text) = (Compiled::new(&expr), Context::default(), String::new());
    cx.begin_row(&Position::default());
    let value = compiled.eval(&[], &cx).map_err(|error| error.to_string())?;
    write_text(&mut text, value, expr.ty(), Conversion::Checked);
    Ok(text)
}

#[test]
fn edge_cases() {
    let cases: &[(&str, &[&str], &str)] = &[
        ("ROUND", &["-2.5"], "-2"),
        ("ROUND", &["9.5"], "10"),
        ("ROUND", &["1.005e0", "2"], "1.01"),
        ("ROUND", &["155", "-1"], "160.0"),
        ("TRUNC", &["-19.99", "-1"], "-10.00"),
        ("CEIL", &["-0.5"], "0.0"),
        ("MOD", &["7.5", "2"], "1.5"),
        ("LEN", &["a😀"], "3"),
        ("LENGTH", &["a😀"], "2"),
        ("SUBSTRING", &["a😀éb", "4", "1"], "é"),
        ("SUBSTRING", &["abc", "-9", "2"], "ab"),
        ("SUBSTR", &["abc", "0", "2"], "a"),
        ("RIGHT", &["abc", "-1"], "bc"),
        ("INSTR", &["aaaa", "aa", "1", "3"], "3"),
        ("INSTR", &["éaéaéa", "éa", "-1", "2"], "3"),
        ("LPAD", &["é", "4", "xy"], "xyxé"),
        ("REPLACE", &["ab", "", "-"], "-a-b-"),
        ("CHR", &[r"\ud83d\ude00"], "😀"),
        ("MASK_KEEP_RIGHT", &["Ab-1z", "1", "NULL", "?", "#", "NULL"], "A?-#z"),
        ("SPLIT_TO_MAP", &["a=1=2,b,a=3=4", ",", "="], "{a=3}"),
        ("REGEXP_SPLIT_TO_ARRAY", &["abc", ""], "[a, b, c]"),
        ("REGEXP_REPLACE", &["ab", "(?<x>a)", r"${x}$10\$"], "aa0$b"),
        ("REGEXP_EXTRACT", &["(a)", "a", "2"], "null"),
        ("ENCODE", &["0x161", "hex", "base64"], "AWE="),
        ("URL_EXTRACT_PARAMETER", &["/?a&b=x%20y", "b"], "x y"),
        (
            "EXTRACTJSONFIELD",
            &[r#"{"a b": [ {"c" : "\" \\" } ]}"#, r#"$["a b"][0]"#],
            r#"{"c":"\" \\"}"#,
        ),
        ("JSON_CONCAT", &[r#"{"b":1,"a":2}"#, r#"{"b":3}"#], r#"{"b":3,"a":2}"#),
        ("JSON_ARRAY_CONTAINS", &["[1.0]", "1"], "false"),
        ("TO_JSON_STRING", &["a\"\n"], r#""a\"\n""#),
        ("GENERATE_SERIES", &["3", "1"], "[3, 2, 1]"),
        ("DATE_PART", &["week", "2021-01-03"], "53"),
        ("DATE_TRUNC", &["quarter", "1969-08-09T10:00"], "1969-07-01T00:00:00.000"),
        ("DATESUB", &["HOURS", "1", "1969-12-31"], "1969-12-30"),
    ];
    for (name, args, expected) in cases {
        assert_eq!(call(name, args, Standard).as_deref(), Ok(*expected), "{name}{args:?}");
    }
}

#[test]
fn ksqldb_answers_where_the_default_fails() {
    let cases: &[(&str, &[&str], &str)] = &[
        ("ABS", &["-2147483648"], "-2147483648"),
        ("ROUND", &["1e300"], "9223372036854775807"),
        ("PARSE_DATE", &["2024-01-32", "yyyy-MM-dd"], "2024-02-01"),
    ];
    for &(name, args, ksqldb) in cases {
        assert!(call(name, args, Standard).is_err(), "{name}");
        assert_eq!(call(name, args, Ksqldb).as_deref(), Ok(ksqldb), "{name}");
    }
}

#[test]
fn sizes_are_limited() {
    let cases: &[(&str, &[&str], &str)] = &[
        ("LPAD", &["a", "2147483647", "b"], "64 MiB"),
        ("REPEAT", &["ab", "9223372036854775807"], "64 MiB"),
        ("GENERATE_SERIES", &["0", "5000000"], "5,000,000"),
    ];
    for (name, args, limit) in cases {
        assert!(call(name, args, Standard).unwrap_err().contains(limit), "{name}");
    }
}

#[test]
fn awkward_arguments_give_a_value_or_an_error() {
    let values =
        ["NULL", "", "é😀", "0", "-1", "-2147483648", "9223372036854775807", "-9.9", "1e308"];
    let mut answered = 0;
    for function in Function::all().filter(|function| function.kind != Kind::Aggregate) {
        for arity in 1..=3 {
            if function.overloads.iter().all(|overload| overload.parameters().len() != arity) {
                continue;
            }
            for choice in 0..values.len().pow(arity as u32) {
                let pick = |place| values[choice / values.len().pow(place) % values.len()];
                let args: Vec<_> = (0..arity as u32).map(pick).collect();
                answered += usize::from(call(function.name, &args, Standard).is_ok());
            }
        }
    }
    assert!(answered > 1000, "only {answered} calls were evaluated");
}
