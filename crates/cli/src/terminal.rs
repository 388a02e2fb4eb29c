//! Standard error: messages, and the progress line that gives way to them.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use annotate_snippets::{Annotation, Group, Level, Renderer, Snippet};

static LINE_IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Whether standard error understands escape sequences.
pub fn is_interactive() -> bool {
    io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Prints a line. There is nobody to tell if that fails.
pub fn say(line: &str) {
    let mut stderr = io::stderr().lock();
    clear_line();
    drop(stderr.write_all(format!("{line}\n").as_bytes()));
}

/// Shows a line, without wrapping it, until the next thing is printed.
pub fn show_line(line: &str) {
    let mut stderr = io::stderr().lock();
    LINE_IS_SHOWN.store(true, Ordering::Relaxed);
    drop(stderr.write_all(format!("\r\x1b[K\x1b[?7l{line}\x1b[?7h").as_bytes()));
}

pub fn clear_line() {
    if LINE_IS_SHOWN.swap(false, Ordering::Relaxed) {
        drop(io::stderr().write_all(b"\r\x1b[K"));
    }
}

/// Lays out an error, with the text that it is about and a remedy.
pub fn error<'a>(
    message: &'a str,
    place: Option<Snippet<'a, Annotation<'a>>>,
    hint: Option<&'a str>,
) -> String {
    let group = Group::with_title(Level::ERROR.primary_title(message))
        .elements(place)
        .elements(hint.map(|hint| Level::HELP.with_name("hint").message(printable(hint))));
    let coloured = is_interactive() && env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    if coloured { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}

/// Appends text on one line, with escapes for what a terminal would act on instead of showing.
pub fn push_printable(text: &str, out: &mut String) {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return out.push_str(text);
    }
    for next in text.chars() {
        let changes_direction = matches!(next, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if next.is_control() || changes_direction {
            out.extend(next.escape_default());
        } else {
            out.push(next);
        }
    }
}

pub fn printable(text: &str) -> String {
    let mut out = String::new();
    push_printable(text, &mut out);
    out
}

/// `1 row`, `12,345 rows`
pub fn count(number: u64, noun: &str) -> String {
    let mut digits = number.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    format!("{digits} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_grouped_by_thousands() {
        let counted = [0, 1, 999, 1_000, 123_456, 1_234_567].map(|number| count(number, "row"));
        let wanted =
            ["0 rows", "1 row", "999 rows", "1,000 rows", "123,456 rows", "1,234,567 rows"];
        assert_eq!(counted, wanted);
    }
}
