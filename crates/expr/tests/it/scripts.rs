use freshet_data::Type;
use freshet_expr::{Context, Expr, Script};

fn run(body: &str, x: i64, returns: Type) -> Result<String, String> {
    let script = Script { name: "F".into(), parameters: vec!["x".into()], body: body.into() };
    let call = Expr::script(script, vec![Expr::bigint(x)], returns).map_err(|why| why.message)?;
    let value = call.evaluate(&Context::default()).map_err(|why| why.to_string())?;
    Ok(format!("{value:?}"))
}

#[test]
fn values_are_converted_exactly_or_refused() {
    assert_eq!(run("return x * 2", 21, Type::Int).unwrap(), "Int(42)");
    let map = Type::map(Type::String, Type::array(Type::Boolean));
    assert_eq!(
        run("return {b: [x > 0], a: null}", 1, map).unwrap(),
        r#"List([Str("a"), Null, Str("b"), List([Bool(true)])])"#
    );
    assert_eq!(run("return x / 2", 1, Type::Int).unwrap_err(), "F: expected INTEGER, found 0.5");
    assert!(run("return x", 1 << 31, Type::Int).is_err());
    assert!(run("return x", 1 << 53, Type::BigInt).unwrap_err().contains("too large"));
    assert_eq!(run("return x", 1, Type::Date).unwrap_err(), "JavaScript has no DATE");
}

#[test]
fn a_script_stays_within_its_limits() {
    for (body, why) in [
        ("return (", "does not compile"),
        ("throw new Error('no')", "F: no"),
        ("for (;;) try { for (;;); } catch {}", "too long"),
        ("/(a+)+b/.test('a'.repeat(60))", "too long"),
        ("return 'x'.repeat(1e8).length", "out of memory"),
        ("const f = () => 1 + f(); return f()", "stack"),
        ("return Date.now()", "Date is not defined"),
        ("return performance.now()", "performance is not defined"),
        ("return Math.random()", "not a function"),
        ("globalThis.kept = x", "not extensible"),
    ] {
        let error = run(body, 1, Type::Int).unwrap_err();
        assert!(error.contains(why), "{body}: {error}");
    }
}
