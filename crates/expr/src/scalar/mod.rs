//! The scalar and table functions, a family to a file.

/// Declares a family's `FUNCTIONS`. An entry is its doc, its name and aliases, an example with
/// its result, and its overloads.
macro_rules! functions {
    ($kind:expr, $category:literal; $(
        $(#[doc = $doc:literal])+
        $name:ident $(| $alias:ident)*: $example:literal => $result:literal
        [$($overload:expr),+ $(,)?]
    )+) => {
        pub(super) const FUNCTIONS: &[crate::Function] = &[$(crate::Function {
            name: stringify!($name),
            aliases: &[$(stringify!($alias)),*],
            kind: $kind,
            category: $category,
            doc: concat!($($doc),+).trim_ascii_start(),
            example: ($example, $result),
            overloads: &[$($overload),+],
        }),+];
    };
}

mod arguments;
mod arrays;
mod calendar;
mod choice;
mod encoding;
mod java;
mod json;
mod json_text;
mod lambdas;
mod maps;
mod masks;
mod math;
mod memo;
mod regexes;
mod rounding;
mod splitting;
mod standard_text;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod time_text;
mod urls;

use crate::{EvalError, Function};

pub(crate) const FAMILIES: &[&[Function]] = &[
    arrays::FUNCTIONS,
    calendar::FUNCTIONS,
    choice::FUNCTIONS,
    encoding::FUNCTIONS,
    json::FUNCTIONS,
    lambdas::FUNCTIONS,
    maps::FUNCTIONS,
    masks::FUNCTIONS,
    math::FUNCTIONS,
    regexes::FUNCTIONS,
    rounding::FUNCTIONS,
    splitting::FUNCTIONS,
    standard_text::FUNCTIONS,
    tables::FUNCTIONS,
    text::FUNCTIONS,
    time_text::FUNCTIONS,
    urls::FUNCTIONS,
];

impl From<String> for EvalError {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}
