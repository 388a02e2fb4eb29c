use super::*;
use crate::Code;
use crate::ast::ExprKind;

#[test]
fn long_lists_are_flat() {
    let list = parse_expression(&format!("a IN (0{})", ", 1".repeat(49_999))).unwrap();
    assert!(matches!(list.kind, ExprKind::InList { list, .. } if list.len() == 50_000));
    let chain = parse_expression(&format!("a{}", " OR a = 1".repeat(9_999))).unwrap();
    assert!(matches!(chain.kind, ExprKind::Or(operands) if operands.len() == 10_000));
    let text = format!("CREATE STREAM s (a INT{})", ", b INT".repeat(1_999));
    assert!(matches!(parse(&text), Ok(Statement::CreateSource(s)) if s.columns.len() == 2_000));
}

#[test]
fn every_way_down_is_refused_before_the_stack_ends() {
    // A start, what repeats before the core, the core, and what repeats after it.
    const SHAPES: &[[&str; 4]] = &[
        ["SELECT ", "(", "1", ")"],
        ["SELECT ", "f(", "1", ")"],
        ["SELECT ", "NOT ", "a", ""],
        ["SELECT ", "a IN (", "1", ")"],
        ["SELECT ", "CASE WHEN a THEN ", "1", " END"],
        ["SELECT ", "STRUCT(a := ", "1", ")"],
        ["SELECT ", "f(x => ", "1", ")"],
        ["SELECT ", "f() OVER (ORDER BY ", "1", ")"],
        ["SELECT ", "(SELECT ", "1", ")"],
        ["SELECT ", "", "a", " + 1"],
        ["SELECT ", "", "a", "->b"],
        ["SELECT a::", "STRUCT<a ", "INT", ">"],
        ["SELECT a::", "", "INT", "[]"],
        ["", "(", "SELECT 1", ")"],
        ["", "WITH a AS (", "SELECT 1", ") SELECT 1"],
        ["WITH ", "a AS (SELECT 1), ", "a AS (SELECT 1) SELECT 1", ""],
        ["", "", "SELECT 1", " UNION SELECT 1"],
        ["SELECT 1 FROM ", "", "t", ", t"],
        ["SELECT 1 FROM ", "", "t", " JOIN t ON TRUE"],
        ["SELECT 1 FROM ", "(t CROSS JOIN ", "t", ")"],
        ["SELECT 1 FROM ", "(SELECT 1 FROM ", "t", ")"],
        ["SELECT 1 FROM ", "TUMBLE(", "t", ", DESCRIPTOR(t), INTERVAL '1' DAY)"],
    ];
    let check = || {
        for [start, before, core, after] in SHAPES {
            let nest = |n| parse(&format!("{start}{}{core}{}", before.repeat(n), after.repeat(n)));
            assert_eq!(nest(64).err(), None, "{before}{after}");
            assert_eq!(nest(MAX_DEPTH).unwrap_err().code, Code::LimitExceeded, "{before}{after}");
        }
    };
    std::thread::Builder::new().stack_size(4 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn chains_within_chains_add_up() {
    let links = " + 1".repeat(MAX_DEPTH * 2 / 3);
    assert!(parse_expression(&format!("f(a{links}, a{links})")).is_ok());
    let error = parse_expression(&format!("(a{links}){links}")).unwrap_err();
    assert_eq!(error.code, Code::LimitExceeded);
}

#[test]
fn size_is_limited_before_and_after_variables() {
    let half = "x".repeat(MAX_STATEMENT_BYTES / 2);
    assert_eq!(parse(&format!("SELECT '{half}{half}'")).unwrap_err().code, Code::LimitExceeded);
    let mut variables = Variables::default();
    variables.define("v", half);
    let error = parse_statement("SELECT '${v}${v}'", &variables).unwrap_err();
    assert_eq!(error.code, Code::LimitExceeded);
}
