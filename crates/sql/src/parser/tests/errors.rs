use super::*;

#[test]
fn errors_point_and_advise() {
    // The statement, what is underlined, and part of the message or hint.
    for (text, place, advice) in [
        ("SELCT 1", "SELCT", "Did you mean \"SELECT\""),
        ("CREATE STRAEM s", "STRAEM", "Did you mean STREAM"),
        ("SELECT a FORM t", "t", "Did you mean FROM instead of \"FORM\""),
        ("SELECT a FROM t WHER b = 1", "b", "Did you mean WHERE"),
        ("SELECT a FROM t EMIT CHANGS", "CHANGS", "Did you mean CHANGES"),
        ("SELECT a, FROM t", "FROM", "remove a comma"),
        ("CREATE STREAM s (a INT,)", ")", "Remove the comma"),
        ("CREATE STREAM s (from INT)", "from", "FROM is a reserved word"),
        ("CREATE STREAM s WITH (format = JSON)", "JSON", "single quotes"),
        ("CREATE STREAM s WITH (a = 1, 'A' = 2)", "'A'", "given twice"),
        ("CREATE TABLE t (id INT, PRIMARY KEY (idd))", "idd", "Did you mean \"ID\""),
        ("CREATE TYPE t AS DECIMAL(2, 3)", "(2, 3)", "scale cannot exceed"),
        ("SELECT 1 FROM t SELECT 2", "SELECT", "semicolon"),
        ("SELECT 'é", "'", "never closed"),
        ("SELECT ‘a’", "‘", "straight quotes"),
        ("SELECT a == 1", "=", "a single ="),
        ("SELECT a && b", "&", "joined with AND"),
        ("SELECT 1 # one", "#", "starts with --"),
        ("SELECT TOP 3 a FROM t", "3", "LIMIT"),
        ("SELECT 1 +", "+", "expected an expression, found the end"),
        ("SELECT a < b < c", "<", "cannot be chained"),
        ("SELECT 9223372036854775808", "9223372036854775808", "too large"),
        ("SELECT INTERVAL '0.5' MONTH", "INTERVAL '0.5' MONTH", "whole months"),
        ("SELECT 1 FROM s WINDOW SESSION (1 MINUETS)", "MINUETS", "\"MINUTES\""),
        ("SELECT 1 FROM s WINDOW SESSION (1 MONTH)", "1 MONTH", "fixed length"),
        ("SELECT 1 FROM s EMIT EVERY 0 ROWS", "0 ROWS", "above zero"),
    ] {
        let error = parse(text).unwrap_err();
        let said = format!("{error} {}", error.hint.as_deref().unwrap_or_default());
        assert!(said.contains(advice), "{text}: {said}");
        assert_eq!(&text[error.span.unwrap().range()], place, "{text}");
    }
}

#[test]
fn messages_do_not_repeat_strings() {
    assert_eq!(
        parse("SET 'password' 'hunter2'").unwrap_err().message,
        "expected \"=\", found a string"
    );
}

/// `FRESHET_FUZZ_RUNS` sets the number of mutants.
#[test]
fn mutated_statements_parse_or_fail_at_a_place() {
    let runs = std::env::var("FRESHET_FUZZ_RUNS").map_or(5_000, |runs| runs.parse().unwrap());
    let samples: Vec<_> = split(SAMPLES).map(|statement| statement.text).collect();
    let mut pieces: Vec<_> = SAMPLES.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    pieces.extend(["${v}", "$${", "/*", "--", "\"", "\0", "😀", "9223372036854775807 "].repeat(20));
    let mut variables = Variables::default();
    let mut state = 1_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for _ in 0..runs {
        variables.define("v", pieces[below(pieces.len())]);
        let mut text = samples[below(samples.len())].to_owned();
        for _ in 0..=below(3) {
            let start = text.floor_char_boundary(below(text.len() + 1));
            let end = text.floor_char_boundary(start + below(2) * below(12));
            text.replace_range(start..end, ["", pieces[below(pieces.len())]][below(2)]);
        }
        for statement in split(&text) {
            if let Err(error) = parse_statement(statement, &variables) {
                let span = error.span.unwrap_or_else(|| panic!("{text}: {error} has no place"));
                assert!(text.get(span.range()).is_some(), "{text}: {error:?}");
                assert_eq!(span.to(statement.span), statement.span, "{text}: {error:?}");
            }
        }
    }
}
