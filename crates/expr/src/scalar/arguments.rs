//! Reading arguments whose types are known, and building results.

use freshet_data::{Datum, List};

use crate::{Context, Outcome};

/// A NULL reads as zero or as empty. Only an overload that takes NULLs ever sees one.
pub trait Arguments<'a> {
    /// NULL if the call has no such argument.
    fn at(&self, index: usize) -> Datum<'a>;

    #[inline]
    fn int(&self, index: usize) -> i64 {
        self.at(index).int().unwrap_or(0)
    }

    #[inline]
    fn double(&self, index: usize) -> f64 {
        self.at(index).double().unwrap_or(0.0)
    }

    #[inline]
    fn text(&self, index: usize) -> &'a str {
        self.at(index).str().unwrap_or("")
    }

    /// The bytes of a `STRING` or of a `BYTES`.
    #[inline]
    fn raw(&self, index: usize) -> &'a [u8] {
        self.at(index).bytes().unwrap_or(self.text(index).as_bytes())
    }

    #[inline]
    fn list(&self, index: usize) -> List<'a> {
        self.at(index).list().unwrap_or_default()
    }
}

impl<'a> Arguments<'a> for [Datum<'a>] {
    #[inline]
    fn at(&self, index: usize) -> Datum<'a> {
        self.get(index).copied().unwrap_or(Datum::Null)
    }
}

pub fn count<'a>(count: usize) -> Outcome<'a> {
    Ok(Datum::Int(count as i64))
}

pub fn text_or_null(text: Option<&str>) -> Datum<'_> {
    text.map_or(Datum::Null, Datum::Str)
}

/// The array of `items`, which may be endless: it fails as soon as it is too large.
pub fn array<'a, 'i>(cx: &'a Context, items: impl IntoIterator<Item = Datum<'i>>) -> Outcome<'a> {
    cx.list(|out| {
        items.into_iter().try_for_each(|item| {
            out.push(item);
            cx.check_size(out.mark())
        })
    })
}

/// `parts` end to end. It fails as soon as it is too large.
pub fn joined<'a, 'p>(cx: &'a Context, parts: impl IntoIterator<Item = &'p str>) -> Outcome<'a> {
    cx.text(|out| {
        parts.into_iter().try_for_each(|part| {
            out.push_str(part);
            cx.check_size(out.len())
        })
    })
}

pub fn text_of(cx: &Context, chars: impl IntoIterator<Item = char>) -> Outcome<'_> {
    cx.text(|out| {
        out.extend(chars);
        Ok(())
    })
}

/// `parts` with `separator` between them.
pub fn separated<T: Copy>(parts: impl Iterator<Item = T>, separator: T) -> impl Iterator<Item = T> {
    parts.flat_map(move |part| [separator, part]).skip(1)
}
