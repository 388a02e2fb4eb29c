//! Cases in text files: statements, a line of `----`, and what the last statement gives.
//!
//! Each case starts from `schema.sql`. To rewrite the results, set `REWRITE=1` and read the diff.

mod mutants;

use std::path::{Path, PathBuf};

use freshet_data::Field;
use freshet_formats::Encoding;
use freshet_formats::registry::Registry;

use super::*;
use crate::ast::Statement;
use crate::{
    MAX_DEPTH, PlanError, Planner, Variables, World, parse_expression, parse_statement,
    schema_text, split,
};

/// The cases read only topics, in formats that need no registry.
struct TopicsOnly;

impl World for TopicsOnly {
    fn registry(&self) -> Option<&dyn Registry> {
        None
    }

    fn resolve_path(&self, written: &str) -> Result<PathBuf, String> {
        Err(format!("no file {written}"))
    }

    fn follows_files(&self) -> bool {
        false
    }

    fn is_pipe(&self, _: &Path, _: Option<&str>) -> Result<bool, String> {
        Ok(false)
    }

    fn file_columns(&self, _: &Path, _: Option<&str>, _: &Encoding) -> Result<Vec<Field>, String> {
        Ok(Vec::new())
    }

    fn names_file(&self, _: &Path, _: &Path) -> bool {
        false
    }
}

#[derive(Clone, Default)]
struct Session {
    catalog: Catalog,
    settings: Settings,
}

impl Session {
    fn new() -> Self {
        let mut session = Self::default();
        session.run(include_str!("schema.sql")).unwrap();
        session
    }

    fn run(&mut self, script: &str) -> Result<String> {
        split(script).try_fold(String::new(), |_, text| {
            self.execute(parse_statement(text, &Variables::default())?)
        })
    }

    fn execute(&mut self, statement: Statement) -> Result<String> {
        let Self { catalog, settings } = self;
        let planner = Planner { catalog, settings, world: &TopicsOnly, text: "" };
        let planned = match &statement {
            Statement::Query(query) => {
                return Ok(self.show_select(&bind_select(query, &self.catalog, &self.settings)?));
            }
            Statement::Set { name, value } => {
                return settings.set(&name.value, &value.value).map(|()| String::new());
            }
            Statement::CreateSource(create) => planner.create_source(create),
            Statement::CreateAs(create) => planner.create_as(create),
            other => panic!("the cases do not use {other:?}"),
        };
        let definition = planned.map_err(|error| match error {
            PlanError::Refused(error) => error,
            PlanError::Unavailable(why) => panic!("{why}"),
        })?;
        definition.changes.into_iter().for_each(|change| catalog.apply(change));
        let made = &self.catalog.entries().next_back().unwrap().relation;
        let plan =
            self.catalog.defining_query(made.id).map(|entry| self.explain(&entry.query.plan));
        Ok(format!("{}\n{}", schema_text(&made.fields, &made.roles), plan.unwrap_or_default()))
    }

    fn show_select(&self, BoundSelect { select, key_marks }: &BoundSelect) -> String {
        let roles: Vec<_> =
            key_marks.iter().map(|&key| if key { Role::Key } else { Role::Value }).collect();
        let mut text = schema_text(&select.fields, &roles);
        if let Some(key) = &select.key {
            text += &format!("; key {key:?}");
        }
        for key in &select.order_by {
            text += &format!(
                "; sort {}{}",
                key.column,
                if key.descending { " descending" } else { "" }
            );
        }
        format!("{text}\n{}", self.explain(&select.plan))
    }

    fn explain(&self, plan: &Plan) -> String {
        plan.explain(&|id| Some(&self.catalog.get(id)?.relation)).to_string()
    }
}

fn check(file: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/query/tests").join(file);
    let (expected, session) = (std::fs::read_to_string(&path).unwrap(), Session::new());
    let cases = expected.trim_end().split("\n\n").map(|case| {
        let script = case.split("\n----\n").next().unwrap();
        let result = session.clone().run(script).unwrap_or_else(|error| {
            let place = &script[error.span.unwrap().range()];
            let hint = error.hint.map_or(String::new(), |hint| format!("\nhint: {hint}"));
            format!("error: {}\nat: {place}{hint}", error.message)
        });
        (case, format!("{script}\n----\n{}", result.replace('`', "").trim_end()))
    });
    if std::env::var_os("REWRITE").is_some() {
        let rewritten: Vec<_> = cases.map(|(_, actual)| actual + "\n").collect();
        return std::fs::write(&path, rewritten.join("\n")).unwrap();
    }
    for (expected, actual) in cases {
        assert!(expected == actual, "expected:\n{expected}\n\nfound:\n{actual}");
    }
}

#[test]
fn projections() {
    check("projections.txt");
}

#[test]
fn groups() {
    check("groups.txt");
}

#[test]
fn joins() {
    check("joins.txt");
}

#[test]
fn relational() {
    check("relational.txt");
}

#[test]
fn nested_queries_give_plans_of_linear_size() {
    const LEVELS: usize = 40;
    let doubling = (0..LEVELS)
        .map(|n| format!(", t{} AS (SELECT a.id FROM t{n} a JOIN t{n} b USING (id))", n + 1));
    let with = format!(
        "WITH t0 AS (SELECT id FROM users){} SELECT * FROM t{LEVELS}",
        doubling.collect::<String>()
    );
    let not_in = (0..LEVELS).fold("SELECT 1".to_owned(), |inner, _| {
        format!("SELECT id FROM users WHERE id NOT IN ({inner})")
    });
    let ranks =
        (0..LEVELS).map(|n| format!(", (SELECT COUNT(*) FROM users WHERE id < u.id + {n})"));
    let correlated = format!("SELECT id{} FROM users u", ranks.collect::<String>());
    let plan_all = move || {
        for query in [with, not_in, correlated] {
            let lines = Session::new().run(&query).unwrap().lines().count();
            assert!((LEVELS..30 * LEVELS).contains(&lines), "{lines} lines for {query}");
        }
    };
    std::thread::Builder::new().stack_size(16 << 20).spawn(plan_all).unwrap().join().unwrap();
}

#[test]
fn constants_must_fit_their_column() {
    let Session { catalog, settings } = Session::default();
    let bind = |text, ty| bind_constant(&parse_expression(text).unwrap(), &ty, &catalog, &settings);
    assert_eq!(bind("2 + 3", Type::Double).unwrap().datum().double(), Some(5.0));
    assert_eq!(bind("3000000000", Type::Int).unwrap_err().code, Code::TypeMismatch);
    assert_eq!(bind("id", Type::Int).unwrap_err().code, Code::UndefinedColumn);
    assert_ne!(bind("UUID()", Type::String).unwrap(), bind("UUID()", Type::String).unwrap());
}

#[test]
fn long_wide_and_deep_queries_are_planned() {
    let list =
        |count, item: fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
    let mut session = Session::new();
    let columns = list(2_000, |n| format!("c{n} INT"));
    let sums = list(2_000, |n| format!("SUM(c{n})"));
    let script = format!(
        "CREATE STREAM wide ({columns}) WITH (KAFKA_TOPIC='wide', FORMAT='JSON');
         SELECT {sums} FROM wide WHERE c7 IN ({}) GROUP BY c0;",
        list(50_000, |n| n.to_string()),
    );
    assert!(session.run(&script).unwrap().contains("KSQL_COL_1999"));
    let sum = " + qty".repeat(MAX_DEPTH - 20);
    assert!(
        session.run(&format!("SELECT qty{sum} AS total FROM orders;")).unwrap().contains("TOTAL")
    );
    let joins: String =
        (1..MAX_DEPTH - 20).map(|n| format!(" JOIN users u{n} ON u0.id = u{n}.id")).collect();
    let error = session.run(&format!("SELECT u0.name FROM users u0{joins};")).unwrap_err();
    assert_eq!(error.code, Code::LimitExceeded);
}
