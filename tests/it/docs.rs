//! Runs the examples in `README.md` and `docs/`.
//!
//! Every `sql` block runs as a script of its own and must exit with 0, in a directory that has the
//! files of `docs/examples`. If the next block is `text`, `json` or `csv`, with no heading between
//! them, that is what the script must print in that format. Blank lines and trailing spaces are
//! ignored. Words after a block's language change this:
//!
//! | Word | Meaning |
//! |---|---|
//! | `fragment` | Grammar or an excerpt: it is neither run nor taken as output |
//! | `continued` | Runs after the blocks before it, back to the last one without this word |
//! | `kafka` | Runs with `--kafka`, on the tests' broker |
//! | `refused` | Must exit with 3. Its output is the `error:` line, and the `hint:` line if there is one |
//! | `set-aside` | Must exit with 4 |
//! | `file=NAME` | In any language: a file for the rest of the page, not run by itself |
//!
//! An `sh` block of one `freshet` or `cargo run --release --` command runs if output follows it,
//! with the tests' broker in place of any that it names.
//! `FRESHET_ONLY=text` runs only the pages with that text in their paths.

use std::fs;
use std::path::Path;

use crate::rest_support::Server;
use crate::support::{
    Ran, SEPARATOR, Sandbox, check_each, files, kafka, lines, root, sections, unique,
};

struct Block<'a> {
    line: usize,
    language: &'a str,
    words: Vec<&'a str>,
    text: String,
    follows_heading: bool,
}

impl Block<'_> {
    fn has(&self, word: &str) -> bool {
        self.words.contains(&word)
    }

    fn file(&self) -> Option<&str> {
        self.words.iter().find_map(|word| word.strip_prefix("file="))
    }

    /// The `--format` that prints this block, if it is output.
    fn format(&self) -> Option<&str> {
        let format = match self.language {
            "text" => "table",
            "json" | "csv" => self.language,
            _ => return None,
        };
        (self.words.is_empty() && !self.follows_heading).then_some(format)
    }

    fn arguments(&self) -> Option<Vec<&str>> {
        let [command] = lines(&self.text)[..] else { return None };
        let programs = ["freshet ", "cargo run --release -- "];
        let arguments = programs.iter().find_map(|program| command.strip_prefix(program))?;
        Some(arguments.split_whitespace().take_while(|word| *word != "#").collect())
    }
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let (mut blocks, mut follows_heading) = (Vec::new(), false);
    let mut numbered = page.lines().zip(1..);
    while let Some((text, line)) = numbered.next() {
        follows_heading |= text.starts_with('#');
        let Some((indent, info)) = text.split_once("```").filter(|(s, _)| s.trim().is_empty())
        else {
            continue;
        };
        let inside =
            numbered.by_ref().map(|(text, _)| text).take_while(|text| text.trim() != "```");
        let text = inside.flat_map(|text| [text.strip_prefix(indent).unwrap_or(text), "\n"]);
        let mut words = info.split_whitespace();
        blocks.push(Block {
            line,
            language: words.next().unwrap_or_default(),
            words: words.collect(),
            text: text.collect(),
            follows_heading: std::mem::take(&mut follows_heading),
        });
    }
    blocks
}

/// The examples' files are there by their names, and by their paths in the repository.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for entry in fs::read_dir(root().join("docs/examples")).unwrap().map(Result::unwrap) {
        if entry.path().is_file() {
            let (name, content) = (entry.file_name(), fs::read(entry.path()).unwrap());
            let name = name.to_str().unwrap();
            sandbox.write(name, &content).write(&format!("docs/examples/{name}"), &content);
        }
    }
    sandbox
}

fn check(path: &Path) -> Result<(), String> {
    let page = fs::read_to_string(path).unwrap();
    let (blocks, sandbox) = (blocks(&page), sandbox());
    let (mut earlier, mut failures) = (String::new(), Vec::new());
    for (index, block) in blocks.iter().enumerate().filter(|(_, block)| !block.has("fragment")) {
        let output = blocks.get(index + 1).filter(|next| next.format().is_some());
        let place = format!("{}:{}", path.file_name().unwrap().display(), block.line);
        let ran = match (block.file(), block.language, block.arguments()) {
            (Some(name), ..) => {
                sandbox.write(name, &block.text);
                continue;
            }
            (_, "sh", Some(mut arguments)) if output.is_some() => {
                let broker;
                if let Some(flag) = arguments.iter().position(|word| *word == "--kafka") {
                    let Some(address) = kafka(&place) else { continue };
                    broker = address;
                    arguments[flag + 1] = &broker;
                }
                sandbox.freshet(&arguments)
            }
            (_, "sql", _) => {
                if !block.has("continued") {
                    earlier.clear();
                }
                let broker = block.has("kafka").then(|| kafka(&place));
                let service = place.replace(':', "-");
                let format = output.and_then(Block::format).unwrap_or("table");
                let mut flags = vec!["--format", format];
                match &broker {
                    Some(Some(broker)) => {
                        flags.extend(["--kafka", broker, "--service-id", &service])
                    }
                    Some(None) => continue,
                    None => {}
                }
                let ran = run_after(&sandbox, &earlier, &block.text, format, &flags);
                if !block.has("refused") {
                    earlier += &block.text;
                }
                ran
            }
            _ => continue,
        };
        failures.extend(difference(block, output, &ran).map(|why| format!("{place}: {why}")));
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

/// Keeps only what `sql` printed or, if that is nothing, the rows that the end of a script shows.
fn run_after(sandbox: &Sandbox, earlier: &str, sql: &str, format: &str, flags: &[&str]) -> Ran {
    let mut ran = sandbox.run(&format!("{earlier};{SEPARATOR}\n{sql}\n;{SEPARATOR}"), flags);
    ran.stdout = sections(&ran.stdout, format)
        .into_iter()
        .skip(1)
        .find(|s| !s.is_empty())
        .unwrap_or_default();
    ran
}

fn difference(block: &Block<'_>, output: Option<&Block<'_>>, ran: &Ran) -> Option<String> {
    let (status, printed) = match (block.has("refused"), block.has("set-aside")) {
        (true, _) => (3, &ran.refusal()),
        (_, true) => (4, &ran.stdout),
        _ => (0, &ran.stdout),
    };
    if ran.status != Some(status) {
        return Some(format!("exit status {:?} instead of {status}\n{}", ran.status, ran.stderr));
    }
    let expected = &output?.text;
    (lines(printed) != lines(expected)).then(|| format!("expected:\n{expected}actual:\n{printed}"))
}

#[test]
fn examples_in_the_manual_run_and_print_what_it_shows() {
    let mut pages = files("docs", "md");
    pages.extend(Some(root().join("README.md")).filter(|readme| readme.exists()));
    check_each(pages, check);
}

#[test]
fn the_orders_example_gives_the_same_sales_from_a_file_and_from_topics() {
    let sandbox = sandbox();
    let from_file = sandbox.freshet(&["run", "orders.sql"]);
    assert!(from_file.exits(0).stdout.contains("kettle"));
    sandbox.freshet(&["run", "orders-kafka.sql"]).exits(0).prints(&from_file.stdout);
    if let Some(broker) = kafka("orders-kafka.sql") {
        let ran = sandbox.freshet(&["run", "orders-kafka.sql", "--kafka", &broker]);
        ran.exits(0).prints(&from_file.stdout);
    }
}

#[test]
fn the_tutorial_carries_its_file_through_kafka_to_a_dashboard() {
    let Some(broker) = kafka("the tutorial") else { return };
    let (sandbox, topic) = (Sandbox::new(), format!("TOPIC='{}'", unique("purchases")));
    for block in blocks(&fs::read_to_string(root().join("docs/tutorial.md")).unwrap()) {
        if let Some(name) = block.file() {
            sandbox.write(name, block.text.replace("TOPIC='purchases'", &topic));
        }
    }
    let total = sandbox.freshet(&["run", "live.sql", "--format", "csv"]);
    total.exits(0).prints("REVENUE,_deleted\n100.00,false\n");
    let (loader, shop) = (unique("loader"), unique("shop"));
    sandbox.freshet(&["run", "load.sql", "--kafka", &broker, "--service-id", &loader]).exits(0);
    let flags = ["--script", "shop.sql", "--kafka", &broker, "--service-id", &shop];
    let server = Server::start(&sandbox, &flags);
    let best = server.rows("SELECT product FROM sales ORDER BY revenue DESC;");
    assert_eq!(best.to_string(), r#"[["mug"],["kettle"],["teapot"]]"#);
    assert!(server.ksql("SHOW DASHBOARDS;").to_string().contains("SHOP"));
}
