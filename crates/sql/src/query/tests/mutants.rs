//! Statements that were valid before a few of their words were swapped, dropped or repeated.

use super::Session;
use crate::ast::Statement;
use crate::{Variables, parse_statement, split};

const CASES: [&str; 3] =
    [include_str!("groups.txt"), include_str!("joins.txt"), include_str!("projections.txt")];

/// `FRESHET_FUZZ_RUNS` sets the number of mutants.
#[test]
fn mutated_statements_are_planned_or_refused_at_a_place() {
    let runs = std::env::var("FRESHET_FUZZ_RUNS").map_or(3_000, |runs| runs.parse().unwrap());
    let cases = CASES.iter().flat_map(|file| file.split("\n\n"));
    let scripts = cases.filter_map(|case| Some(case.split_once("\n----")?.0));
    let samples: Vec<Vec<_>> =
        scripts.map(|script| script.split_inclusive([' ', '(', ')', ',']).collect()).collect();
    let mut words = samples.concat();
    words.extend(
        ["NULL ", "0 ", "9223372036854775807 ", "'' ", "1.5 ", "ARRAY[] ", "* "].repeat(20),
    );
    let mut state = 1_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let (start, mut planned) = (Session::new(), 0);
    for _ in 0..runs {
        let mut mutant = samples[below(samples.len())].clone();
        for _ in 0..=below(2) {
            let (at, word) = (below(mutant.len()), words[below(words.len())]);
            mutant[at] = [word, "", mutant[below(mutant.len())]][below(3)];
        }
        let (text, mut session) = (mutant.concat(), start.clone());
        for statement in split(&text) {
            let Ok(
                statement @ (Statement::Query(_)
                | Statement::CreateAs(_)
                | Statement::CreateSource(_)
                | Statement::Set { .. }),
            ) = parse_statement(statement, &Variables::default())
            else {
                break;
            };
            let is_setting = matches!(statement, Statement::Set { .. });
            planned += usize::from(!is_setting);
            if let Err(error) = session.execute(statement) {
                let is_placed = error.span.is_some_and(|span| text.get(span.range()).is_some());
                assert!(is_placed || is_setting, "{text}: {error:?}");
            }
        }
    }
    println!("{planned} statements reached the planner");
    assert!(planned > runs / 10);
}
