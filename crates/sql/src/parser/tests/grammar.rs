use freshet_data::Type;
use freshet_plan::{Cadence, Emit, PaneMode};

use super::*;
use crate::ast::*;

fn query(text: &str) -> Query {
    match parse(text).unwrap() {
        Statement::Query(query) => *query,
        other => panic!("not a query: {other:?}"),
    }
}

fn select(text: &str) -> Select {
    match query(text).body {
        QueryBody::Select(select) => *select,
        other => panic!("not a SELECT: {other:?}"),
    }
}

fn kind(text: &str) -> ExprKind {
    parse_expression(text).unwrap().kind
}

#[test]
fn every_sample_parses() {
    for statement in split(SAMPLES) {
        assert_eq!(parse(statement.text).err(), None, "{}", statement.text);
    }
}

#[test]
fn precedence_and_standard_forms_equal_their_plain_spelling() {
    for (short, plain) in [
        ("a OR b AND NOT c = d", "a OR (b AND (NOT (c = d)))"),
        ("a || b + c * -d[1]->e", "a || (b + (c * (-((d[1])->e))))"),
        ("a - b - c", "(a - b) - c"),
        ("a BETWEEN b AND c AND d", "(a BETWEEN b AND c) AND d"),
        ("a = b IS NULL", "(a = b) IS NULL"),
        ("((SELECT 1) + 1)", "(SELECT 1) + 1"),
        ("-1::TEXT", "-(CAST(1 AS STRING))"),
        ("t.1st", "`T`.\"1ST\""),
        ("DATE '2024-03-09'", "CAST('2024-03-09' AS DATE)"),
        ("SUBSTRING(x FROM 1 FOR 2)", "SUBSTRING(x, 1, 2)"),
        ("POSITION('a' IN x)", "INSTR(x, 'a')"),
        ("TRIM(LEADING 'a' FROM x)", "LTRIM(x, 'a')"),
        ("TRIM('a' FROM x)", "BTRIM(x, 'a')"),
        ("TRIM(leading)", "`TRIM`(`LEADING`)"),
        ("INTERVAL '1.5' HOUR", "INTERVAL '1 hour 30 minutes'"),
    ] {
        assert_eq!(kind(short), kind(plain), "{short}");
    }
    assert_ne!(kind("a - b - c"), kind("a - (b - c)"));
}

#[test]
fn literals() {
    for (text, literal) in [
        ("-9223372036854775808", Literal::Integer(i64::MIN)),
        ("1.50", Literal::Decimal("1.50".into())),
        ("-.5", Literal::Decimal("-.5".into())),
        ("1e-2", Literal::Double(0.01)),
        (r"'it''s\'", Literal::String(r"it's\".into())),
    ] {
        assert_eq!(kind(text), ExprKind::Literal(literal));
    }
    let interval = Interval { months: 12, millis: -2000 };
    assert_eq!(kind("INTERVAL '1 year -2 seconds'"), ExprKind::Interval(interval));
}

#[test]
fn types() {
    for (text, ty) in [
        ("numeric(5)", Type::Decimal { precision: 5, scale: 0 }),
        ("DECIMAL", Type::AnyDecimal),
        ("CHAR(3)", Type::String),
        ("TIMESTAMP(3) WITH TIME ZONE", Type::Timestamp),
    ] {
        assert_eq!(parse_type(text), Ok(DataType::Scalar(ty)));
    }
    assert_eq!(parse_type("ARRAY<ARRAY<INT>>").unwrap(), parse_type("INTEGER[][]").unwrap());
}

#[test]
fn unreserved_keywords_are_names() {
    let words = "order union except offset cross using over filter interval date exists any ilike \
                 array fetch for natural lateral values extract rows escape";
    for word in words.split(' ') {
        let template = "SELECT #, a #, f(a) #, #.a FROM t # WHERE (#) > # GROUP BY #";
        let quoted = format!("`{}`", word.to_uppercase());
        assert_eq!(query(&template.replace('#', word)), query(&template.replace('#', &quoted)));
    }
}

#[test]
fn intersect_binds_before_union_and_join_before_comma() {
    let body = query("SELECT 1 UNION ALL SELECT 2 INTERSECT SELECT 3").body;
    assert!(
        matches!(body, QueryBody::SetOperation { op, all: true, .. } if op.value == SetOp::Union)
    );
    let Some(TableRef::Join(join)) = select("SELECT 1 FROM a, b JOIN c ON TRUE").from else {
        panic!("not a join")
    };
    assert_eq!(join.kind.value, JoinKind::Cross);
    assert!(matches!(join.right, TableRef::Join(_)));
}

#[test]
fn windows_and_triggers() {
    let text = "SELECT 1 FROM s WINDOW TUMBLING (SIZE 1 YEAR, GRACE PERIOD 2 DAYS, OFFSET -1 HOUR)";
    let window = select(text).window.unwrap().value;
    assert!(
        matches!(window.kind, WindowKind::Tumbling { size } if size.value == Extent::Months(12))
    );
    assert_eq!(window.grace.unwrap().value, 172_800_000);
    assert_eq!(window.offset.unwrap().value, -3_600_000);
    let emit = query("SELECT 1 FROM s EMIT ON WATERMARK LATE EVERY 1 ROW").emit.unwrap().value;
    let late = Some(Cadence::Rows(1));
    assert_eq!(emit, Emit::OnWatermark { early: None, late, mode: PaneMode::Accumulating });
}

#[test]
fn clock_names_are_columns_until_bound() {
    let clock = |text| match kind(text) {
        ExprKind::Column { name, .. } => Expr::clock(&name).map(|expr| expr.kind),
        other => panic!("not a column: {other:?}"),
    };
    assert_eq!(clock("current_date"), Some(kind("NOW()::DATE")));
    assert_eq!(clock("`CURRENT_DATE`"), None);
}
