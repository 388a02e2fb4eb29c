//! The functions' declarations: their examples run as SQL, and `docs/functions.md` is made of them.

use std::collections::BTreeMap;
use std::{env, fs};

use freshet_expr::{EXAMPLE_ROWS, Function, Kind, Semantics};
use serde_json::Value;

use crate::support::{Sandbox, root};

fn example_query(function: &Function) -> String {
    let call = function.example.0;
    let from = match function.kind {
        Kind::Scalar => "",
        // Only a stream's rows keep their order.
        Kind::Table => "FROM examples WHERE s = 'b'",
        Kind::Aggregate => "FROM examples",
    };
    format!("SELECT CAST({call} AS STRING) AS result {from};")
}

#[test]
fn every_functions_example_gives_its_result() {
    let sandbox = Sandbox::new();
    let rows = EXAMPLE_ROWS.iter().map(|(n, s)| format!("{n},{s}\n"));
    sandbox.write("examples.csv", format!("n,s\n{}", rows.collect::<String>()));
    let mut sql = "CREATE STREAM examples (n INT, s STRING) WITH (FILE='examples.csv');".to_owned();
    for function in Function::all() {
        sql += &format!("\n{} SELECT 0 AS done;", example_query(function));
    }
    let ran = sandbox.run(&sql, &["--format", "json"]);
    let outputs: Vec<_> = ran.exits(0).stdout.split_terminator("{\"DONE\":0}\n").collect();
    assert_eq!(outputs.len(), Function::all().count());
    let wrong = Function::all().zip(outputs).filter_map(|(function, output)| {
        let text = |line: &str| {
            line.parse::<Value>().unwrap()["RESULT"].as_str().unwrap_or("null").to_owned()
        };
        let rows = output.lines().map(text).collect::<Vec<_>>().join(", ");
        let result = if function.kind == Kind::Table { format!("[{rows}]") } else { rows };
        let (call, expected) = function.example;
        (result != expected).then(|| format!("{call} gives {result}, not {expected}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

fn entry(function: &Function) -> String {
    let Function { name, aliases, doc, example: (call, result), overloads, .. } = function;
    let mut forms: Vec<_> = (overloads.iter())
        .filter(|overload| overload.applies_to(Semantics::Standard))
        .map(|overload| format!("{name}{overload}\n"))
        .collect();
    forms.dedup();
    let also: String = aliases.iter().map(|alias| format!(" Also spelled `{alias}`.")).collect();
    let forms = forms.concat();
    format!(
        "\n### {name}\n\n```text fragment\n{forms}```\n\n{doc}{also}\n\n`{call}` gives `{result}`.\n"
    )
}

fn page() -> String {
    let mut categories = BTreeMap::<_, Vec<_>>::new();
    Function::all()
        .for_each(|function| categories.entry(function.category).or_default().push(function));
    let rows: Vec<_> = EXAMPLE_ROWS.iter().map(|(n, s)| format!("`({n}, '{s}')`")).collect();
    let mut page = format!(
        "# Functions\n\n\
         <!-- Generated from the declarations in crates/expr. To update it: FRESHET_BLESS=1 cargo test -p freshet-cli functions -->\n\n\
         `SHOW FUNCTIONS` and `DESCRIBE FUNCTION name` print the same entries. A NULL argument gives \
         NULL unless an entry says otherwise. `T`, `U`, `K` and `V` stand for any type, and `...` for \
         any number of arguments. For what changes under ksqlDB's semantics, see \
         [Coming from ksqlDB](ksqldb.md).\n\n\
         Results are shown as text. The aggregates' examples read the rows {} as `(n, s)`, and a \
         table function's result is the list of its rows.\n\n| Kind | Functions |\n|---|---|\n",
        rows.join(", ")
    );
    for (category, functions) in &categories {
        let link = |function: &&Function| {
            format!("[{}](#{})", function.name, function.name.to_lowercase())
        };
        let links: Vec<_> = functions.iter().map(link).collect();
        page += &format!("| {category} | {} |\n", links.join(", "));
    }
    for (category, functions) in categories {
        page += &format!("\n## {category}\n");
        page.extend(functions.into_iter().map(entry));
    }
    page
}

#[test]
fn the_page_of_functions_is_up_to_date() {
    let (path, page) = (root().join("docs/functions.md"), page());
    if env::var_os("FRESHET_BLESS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "docs/functions.md is stale: run this test with FRESHET_BLESS=1");
}
