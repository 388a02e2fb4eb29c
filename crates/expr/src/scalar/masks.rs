//! Hiding the characters of a text.

use freshet_data::Datum;

use super::arguments::{Arguments, text_of};
use super::java::utf16;
use crate::function::Param::{self, Int, String};
use crate::{Context, EvalError, Kind, Outcome, Overload};

const PART: &[Param] = &[String, Int];
const PART_WITH_MASKS: &[Param] = &[String, Int, String, String, String, String];

functions! { Kind::Scalar, "Masking";
    /// Replaces upper-case letters with `X`, lower-case ones with `x`, digits with `n` and the
    /// rest with `-`. Four more arguments give other masks in that order, NULL meaning none.
    MASK: "MASK('Ab 12')" => "Xx-nn" [
        Overload::eval(&[String], String, whole),
        Overload::eval(&[String, String, String, String, String], String, whole).takes_nulls(),
    ]
    /// As `MASK`, for the first n characters.
    MASK_LEFT: "MASK_LEFT('Ab 12', 2)" => "Xx 12" [
        Overload::eval(PART, String, part::<true, false>),
        Overload::eval(PART_WITH_MASKS, String, part::<true, false>).takes_nulls(),
    ]
    /// As `MASK`, for the last n characters.
    MASK_RIGHT: "MASK_RIGHT('Ab 12', 2)" => "Ab nn" [
        Overload::eval(PART, String, part::<false, false>),
        Overload::eval(PART_WITH_MASKS, String, part::<false, false>).takes_nulls(),
    ]
    /// As `MASK`, for all but the first n characters.
    MASK_KEEP_LEFT: "MASK_KEEP_LEFT('Ab 12', 2)" => "Ab-nn" [
        Overload::eval(PART, String, part::<true, true>),
        Overload::eval(PART_WITH_MASKS, String, part::<true, true>).takes_nulls(),
    ]
    /// As `MASK`, for all but the last n characters.
    MASK_KEEP_RIGHT: "MASK_KEEP_RIGHT('Ab 12', 2)" => "Xx-12" [
        Overload::eval(PART, String, part::<false, true>),
        Overload::eval(PART_WITH_MASKS, String, part::<false, true>).takes_nulls(),
    ]
}

fn masked<'t>(text: &'t str, masks: &[Datum<'_>]) -> impl Iterator<Item = char> + use<'t> {
    let masks = match masks {
        [] => ['X', 'x', 'n', '-'].map(Some),
        _ => [0, 1, 2, 3].map(|index| masks.text(index).chars().next()),
    };
    text.chars().map(move |char| {
        let classes = [char.is_uppercase(), char.is_lowercase(), char.is_numeric()];
        masks[classes.iter().position(|&is| is).unwrap_or(3)].unwrap_or(char)
    })
}

fn whole<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    args[0].str().map_or(Ok(Datum::Null), |text| text_of(cx, masked(text, &args[1..])))
}

/// Counts from the `LEFT` or the right, and either `KEEP`s or masks what it counted.
fn part<'a, const LEFT: bool, const KEEP: bool>(
    args: &[Datum<'a>],
    cx: &'a Context,
) -> Outcome<'a> {
    let (Some(text), Some(units)) = (args[0].str(), args[1].int()) else { return Ok(Datum::Null) };
    let units = usize::try_from(units)
        .map_err(|_| EvalError::new("the number of characters cannot be negative"))?;
    let cut = if LEFT { units } else { utf16::length(text).saturating_sub(units) };
    let (left, right) = text.split_at(utf16::offset(text, cut));
    match LEFT == KEEP {
        true => text_of(cx, left.chars().chain(masked(right, &args[2..]))),
        false => text_of(cx, masked(left, &args[2..]).chain(right.chars())),
    }
}
