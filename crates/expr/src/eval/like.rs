//! LIKE. A pattern is a run of fixed-length segments with `%` between them, so the leftmost match
//! of each is as good as any, and nothing needs to be tried again.

use std::cell::RefCell;

use freshet_data::Datum;

use super::{Node, code, nodes};
use crate::Expr;

pub(super) fn like(args: &[Expr], escape: Option<char>, across_lines: bool) -> Node {
    let compile = move |text: &str| Pattern::new(text, escape, across_lines);
    if let Some(Datum::Str(pattern)) = args[1].constant() {
        return code((Node::new(&args[0]), compile(pattern)), |(text, pattern), env| {
            Ok(text.eval(env)?.str().map_or(Datum::Null, |text| Datum::Bool(pattern.matches(text))))
        });
    }
    let last = RefCell::new((String::new(), compile("")));
    code((nodes(args), last), move |(args, last), env| {
        let Some((text, pattern)) = args[0].eval(env)?.str().zip(args[1].eval(env)?.str()) else {
            return Ok(Datum::Null);
        };
        let mut last = last.borrow_mut();
        if last.0 != pattern {
            *last = (pattern.into(), compile(pattern));
        }
        Ok(Datum::Bool(last.1.matches(text)))
    })
}

/// Literal pieces with one `_` between each and the next.
type Segment = Vec<String>;

struct Pattern {
    /// The segments of each line. If wildcards match a newline, the whole is one line.
    lines: Vec<Vec<Segment>>,
    across_lines: bool,
}

impl Pattern {
    fn new(text: &str, escape: Option<char>, across_lines: bool) -> Self {
        let (mut lines, mut segments, mut pieces) = (Vec::new(), Vec::new(), Vec::new());
        let mut piece = String::new();
        let mut chars = text.chars();
        loop {
            let (next, escaped) = match chars.next() {
                next if next.is_some() && next == escape => (chars.next().or(next), true),
                next => (next, false),
            };
            let ends_line = next.is_none() || (next == Some('\n') && !across_lines);
            let ends_segment = ends_line || (next == Some('%') && !escaped);
            if ends_segment || (next == Some('_') && !escaped) {
                pieces.push(std::mem::take(&mut piece));
            } else {
                piece.extend(next);
            }
            if ends_segment {
                segments.push(std::mem::take(&mut pieces));
            }
            if ends_line {
                lines.push(std::mem::take(&mut segments));
            }
            if next.is_none() {
                return Self { lines, across_lines };
            }
        }
    }

    fn matches(&self, text: &str) -> bool {
        if self.across_lines {
            return match_line(&self.lines[0], text).is_some();
        }
        let mut lines = text.split('\n');
        self.lines
            .iter()
            .all(|segments| lines.next().and_then(|line| match_line(segments, line)).is_some())
            && lines.next().is_none()
    }
}

fn match_line(segments: &[Segment], text: &str) -> Option<()> {
    let mut rest = strip_start(&segments[0], text)?;
    let Some((last, middle)) = segments[1..].split_last() else {
        return rest.is_empty().then_some(());
    };
    rest = strip_end(last, rest)?;
    middle.iter().try_fold(rest, |rest, segment| skip_past(segment, rest)).map(drop)
}

fn strip_start<'t>(segment: &[String], text: &'t str) -> Option<&'t str> {
    segment[1..].iter().try_fold(text.strip_prefix(&segment[0])?, |rest, piece| {
        rest.strip_prefix(|_| true)?.strip_prefix(piece)
    })
}

fn strip_end<'t>(segment: &[String], text: &'t str) -> Option<&'t str> {
    let (last, earlier) = segment.split_last()?;
    earlier.iter().try_rfold(text.strip_suffix(last)?, |rest, piece| {
        rest.strip_suffix(|_| true)?.strip_suffix(piece)
    })
}

fn skip_past<'t>(segment: &[String], mut text: &'t str) -> Option<&'t str> {
    loop {
        text = &text[memchr::memmem::find(text.as_bytes(), segment[0].as_bytes())?..];
        if let Some(rest) = strip_start(segment, text) {
            return Some(rest);
        }
        text = text.strip_prefix(|_| true)?;
    }
}
