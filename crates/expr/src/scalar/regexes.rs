//! Functions of regular expressions.

use freshet_data::Datum;

use super::arguments::{Arguments, array, text_or_null};
use super::java::regex::{Piece, Regex};
use super::memo::Memo;
use crate::function::Param::{Array, Int, String};
use crate::function::{Check, Prepared, prepared};
use crate::{Context, Expr, Kind, Outcome, Overload};

functions! { Kind::Scalar, "Regular expressions";
    /// The first match of a Java pattern, which comes first, or one group of it. NULL if there is
    /// none. A search that backtracks a million times fails.
    REGEXP_EXTRACT: "REGEXP_EXTRACT('([a-z]+)@', 'to ann@mill', 1)" => "ann" [
        Overload::prepare(&[String, String], String, |_| with_regex(0, extract))
            .compiles(&[(0, REGEX)]),
        Overload::prepare(&[String, String, Int], String, |_| with_regex(0, extract))
            .compiles(&[(0, REGEX)]),
    ]
    /// Every match of a pattern, which comes first, or one group of each.
    REGEXP_EXTRACT_ALL: "REGEXP_EXTRACT_ALL('[0-9]+', '1 of 20')" => "[1, 20]" [
        Overload::prepare(&[String, String], Array(&String), |_| with_regex(0, extract_all))
            .compiles(&[(0, REGEX)]),
        Overload::prepare(&[String, String, Int], Array(&String), |_| with_regex(0, extract_all))
            .compiles(&[(0, REGEX)]),
    ]
    /// Replaces every match of a pattern. In the replacement, `$1` and `${name}` are groups.
    REGEXP_REPLACE: "REGEXP_REPLACE('a1b2', '([0-9])', '<$1>')" => "a<1>b<2>" [
        Overload::prepare(&[String, String, String], String, replace)
            .compiles(&[(1, REGEX)]),
    ]
    /// The pieces between the matches of a pattern.
    REGEXP_SPLIT_TO_ARRAY: "REGEXP_SPLIT_TO_ARRAY('a1b22c', '[0-9]+')" => "[a, b, c]" [
        Overload::prepare(&[String, String], Array(&String), |_| with_regex(1, split))
            .compiles(&[(1, REGEX)]),
    ]
}

const REGEX: Check = |pattern| Regex::new(pattern).map(drop);

type Search = for<'a> fn(&Regex, &[Datum<'a>], &'a Context) -> Outcome<'a>;

fn with_regex(pattern: usize, search: Search) -> Prepared {
    let regexes = Memo::new(Regex::new);
    prepared(move |args, cx| search(&*regexes.get(args.text(pattern))?, args, cx))
}

fn group(regex: &Regex, args: &[Datum<'_>]) -> Option<usize> {
    usize::try_from(args.int(2)).ok().filter(|&group| group < regex.groups())
}

fn extract<'a>(regex: &Regex, args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    let Some(group) = group(regex, args) else { return Ok(Datum::Null) };
    let found = regex.matches(args.text(1), group > 0).next().transpose()?;
    Ok(text_or_null(found.and_then(|found| found.group(group))))
}

fn extract_all<'a>(regex: &Regex, args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let Some(group) = group(regex, args) else { return Ok(Datum::Null) };
    cx.list(|out| {
        regex.matches(args.text(1), group > 0).try_for_each(|found| {
            out.push(text_or_null(found?.group(group)));
            cx.check_size(out.mark())
        })
    })
}

fn replace(_: &Expr) -> Prepared {
    let regexes = Memo::new(Regex::new);
    prepared(move |args, cx| {
        let (text, regex, replacement) = (args.text(0), regexes.get(args.text(1))?, args.text(2));
        cx.text(|out| {
            let mut copied = 0;
            for found in regex.matches(text, replacement.contains('$')) {
                let found = found?;
                out.push_str(&text[copied..found.range.start]);
                copied = found.range.end;
                for piece in regex.replacement(replacement) {
                    match piece? {
                        Piece::Text(char) => out.push(char),
                        Piece::Group(group) => out.push_str(found.group(group).unwrap_or("")),
                    }
                    cx.check_size(out.len())?;
                }
            }
            out.push_str(&text[copied..]);
            Ok(())
        })
    })
}

fn split<'a>(regex: &Regex, args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let text = args.text(0);
    let mut pieces = bumpalo::collections::Vec::new_in(cx.arena());
    let mut start = 0;
    for found in regex.matches(text, false) {
        let range = found?.range;
        // An empty match separates nothing at either end, or right after another match.
        if !range.is_empty() || (range.start != start && range.start != text.len()) {
            pieces.push(Datum::Str(&text[start..range.start]));
            start = range.end;
        }
    }
    array(cx, pieces.into_iter().chain([Datum::Str(&text[start..])]))
}
