use super::*;
use crate::Code;

fn variables() -> Variables {
    let mut variables = Variables::default();
    let values = [("n", "-7"), ("t", "orders"), ("q", "`a b`"), ("s", "'x'"), ("sly", "1' OR '1")];
    for (name, value) in values {
        variables.define(name, value);
    }
    variables
}

#[test]
fn splits_at_semicolons_outside_quotes_and_comments() {
    let script = "\u{feff}-- a;\r\nSELECT ';' /* ; */;;\nSELECT `;` -- end\n; SELECT 'open; x";
    let texts: Vec<_> = split(script).map(|statement| &script[statement.span.range()]).collect();
    assert_eq!(texts, ["SELECT ';' /* ; */;", "SELECT `;` -- end\n;", "SELECT 'open; x"]);
}

#[test]
fn variables_are_names_literals_or_text() {
    for (with, without) in [
        ("SELECT ${N}, -${n}, ${s}, ${q} FROM ${t}_2", "SELECT -7, 7, 'x', `a b` FROM orders_2"),
        ("SELECT '${t}/${sly}', `${t}`", "SELECT 'orders/1'' OR ''1', `orders`"),
        ("SELECT '$${t} ${unknown}'", "SELECT '${t} ${unknown}'"),
    ] {
        assert_eq!(parse_statement(with, &variables()).unwrap(), parse(without).unwrap());
    }
}

#[test]
fn errors_point_into_the_original_script() {
    for (script, code, place) in [
        ("SELECT 1; SELECT '${t}' FROM ${t} WHERE )", Code::Syntax, ")"),
        ("SELECT 1; SELECT ${unknown}", Code::UndefinedObject, "${unknown}"),
        ("SELECT 1; SELECT ${sly}", Code::InvalidValue, "${sly}"),
    ] {
        let error = parse_statement(split(script).nth(1).unwrap(), &variables()).unwrap_err();
        assert_eq!((error.code, &script[error.span.unwrap().range()]), (code, place));
    }
}
