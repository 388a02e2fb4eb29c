//! Runs each `tests/sql/**/*.test` as one script, on one worker and on three.
//!
//! A file is a list of paragraphs. Each has its input and, after `----`, what that must print:
//!
//! ```text
//! @file pets.csv
//! name,legs
//! Rex,4
//!
//! CREATE STREAM pets WITH (FILE='pets.csv', VALUE_FORMAT='CSV');
//!
//! # A line that starts with # is a comment, except in a file.
//! SELECT name FROM pets;
//! ----
//!  NAME
//! ------
//!  Rex
//! (1 row)
//!
//! SELECT nam FROM pets;
//! ----
//! error: …
//! hint: …
//! ```
//!
//! - `@file NAME` is there before the script starts; `@show NAME` prints a file after it has ended.
//! - A paragraph with a refused statement is left out of what follows, so give it its own.
//! - If records were set aside, the line that counts them ends the last paragraph's output.
//!
//! `FRESHET_BLESS=1` writes the actual output into the files, for `git diff` to show.
//! `FRESHET_ONLY=text` runs only the files with that text in their paths.

use std::path::Path;
use std::{env, fs};

use crate::support::{SEPARATOR, Sandbox, check_each, files, lines, sections};

const DIVIDER: &str = "----";

struct Paragraph<'a> {
    line: usize,
    input: Vec<&'a str>,
    expected: Vec<&'a str>,
}

impl Paragraph<'_> {
    /// The name after `directive`, and the lines below it.
    fn directive(&self, directive: &str) -> Option<(&str, &[&str])> {
        let start = self.input.iter().position(|line| !line.starts_with('#'))?;
        Some((self.input[start].strip_prefix(directive)?.trim(), &self.input[start + 1..]))
    }

    fn sql(&self) -> String {
        let lines = self.input.iter().filter(|line| !line.starts_with('#'));
        let sql: String = lines.map(|line| format!("{line}\n")).collect();
        if sql.starts_with('@') { String::new() } else { sql }
    }
}

fn parse(text: &str) -> Vec<Paragraph<'_>> {
    let numbered: Vec<_> = text.lines().zip(1..).collect();
    let paragraphs = numbered.split(|(line, _)| line.is_empty()).filter(|lines| !lines.is_empty());
    paragraphs
        .map(|numbered| {
            let mut lines = numbered.iter().map(|(line, _)| *line);
            let input = lines.by_ref().take_while(|line| *line != DIVIDER).collect();
            Paragraph { line: numbered[0].1, input, expected: lines.collect() }
        })
        .collect()
}

/// What each paragraph prints. A refusal ends the run, which then starts again without it.
fn run(paragraphs: &[Paragraph<'_>], workers: &str) -> Result<Vec<String>, String> {
    let mut refusals: Vec<Option<String>> = vec![None; paragraphs.len()];
    loop {
        let sandbox = Sandbox::new();
        let mut script = String::new();
        for (paragraph, refusal) in paragraphs.iter().zip(&refusals) {
            if let Some((name, content)) = paragraph.directive("@file ") {
                sandbox
                    .write(name, content.iter().flat_map(|line| [line, "\n"]).collect::<String>());
            }
            let sql = if refusal.is_none() { paragraph.sql() } else { String::new() };
            script += &format!("{sql};{SEPARATOR}\n");
        }
        let ran = sandbox.run(&script, &["--workers", workers]);
        let mut printed = sections(&ran.stdout, "table");
        printed.pop();
        match (ran.status, refusals.get_mut(printed.len())) {
            (Some(3), Some(refusal @ None)) => {
                *refusal = Some(ran.refusal());
                continue;
            }
            (Some(0 | 4), None) => {}
            (status, _) => return Err(format!("--workers {workers}: {status:?}\n{}", ran.stderr)),
        }
        for ((printed, paragraph), refusal) in printed.iter_mut().zip(paragraphs).zip(refusals) {
            printed.extend(refusal);
            if let Some((name, _)) = paragraph.directive("@show ") {
                *printed =
                    fs::read_to_string(sandbox.path(name)).map_err(|e| format!("{name}: {e}"))?;
            }
        }
        if let Some(last) = printed.last_mut() {
            last.extend(ran.stderr.lines().find(|line| line.starts_with("warning: set aside")));
        }
        return Ok(printed);
    }
}

fn bless(path: &Path, text: &str) -> Result<(), String> {
    let paragraphs = parse(text);
    let rewritten = paragraphs.iter().zip(run(&paragraphs, "1")?).map(|(paragraph, printed)| {
        let printed = lines(&printed);
        let divider = if printed.is_empty() { &[][..] } else { &[DIVIDER] };
        [&paragraph.input, divider, &printed].concat().join("\n") + "\n"
    });
    fs::write(path, rewritten.collect::<Vec<_>>().join("\n")).map_err(|error| error.to_string())
}

fn check(path: &Path) -> Result<(), String> {
    let read = || fs::read_to_string(path).unwrap();
    if env::var_os("FRESHET_BLESS").is_some() {
        bless(path, &read())?;
    }
    let text = read();
    let paragraphs = parse(&text);
    for workers in ["1", "3"] {
        for (paragraph, printed) in paragraphs.iter().zip(run(&paragraphs, workers)?) {
            let (line, expected) = (paragraph.line, paragraph.expected.join("\n"));
            if lines(&printed) != lines(&expected) {
                let sql = paragraph.sql();
                return Err(format!(
                    "line {line}, --workers {workers}\n{sql}expected:\n{expected}\nactual:\n{printed}"
                ));
            }
        }
    }
    Ok(())
}

#[test]
fn sql_scripts_print_what_they_expect() {
    check_each(files("tests/sql", "test"), check);
}
