//! Values as people and spreadsheets write them in files. A topic has one spelling of each.

pub mod numbers;
pub mod times;

use freshet_data::{Packer, Type};

use self::numbers::Numbers;
use crate::scalar::{NOT_BOOLEAN, Why};
use crate::{DateOrder, Encoding};

/// How one file writes what could be read in two ways.
#[derive(Clone, Copy)]
pub struct Habits {
    numbers: Numbers,
    date_order: Option<DateOrder>,
}

impl Habits {
    pub fn of(encoding: &Encoding) -> Self {
        Self { numbers: Numbers::of(encoding), date_order: encoding.date_order }
    }

    /// Packs a boolean, a number or a time. `strict` reads a number once it is plainly written.
    #[inline]
    pub fn read(
        self,
        text: &str,
        ty: &Type,
        out: &mut Packer<'_>,
        strict: impl FnOnce(&str, &mut Packer<'_>) -> Result<(), Why>,
    ) -> Result<(), Why> {
        let text = text.trim();
        match ty {
            _ if means_null(text) => out.null(),
            Type::Boolean => out.bool(boolean(text).ok_or(NOT_BOOLEAN)?),
            Type::Date | Type::Time | Type::Timestamp => {
                out.int(times::read(text, ty, self.date_order)?);
            }
            _ => {
                let mut rewritten = String::new();
                let mut plain = self.numbers.plain(text, &mut rewritten)?;
                if matches!(ty, Type::Int | Type::BigInt) && plain.ends_with('0') {
                    plain = plain.trim_end_matches('0').strip_suffix('.').unwrap_or(plain);
                }
                strict(plain, out)?;
            }
        }
        Ok(())
    }
}

/// What exports write for a missing value. In a `STRING` column these are text.
#[inline]
pub fn means_null(text: &str) -> bool {
    !text.starts_with(|first: char| first.is_ascii_digit())
        && is_one_of(text, &["", "null", "none", "na", "n/a", "#n/a", "\\n"])
}

fn boolean(text: &str) -> Option<bool> {
    let yes = is_one_of(text, &["true", "t", "yes", "y", "on", "1"]);
    (yes || is_one_of(text, &["false", "f", "no", "n", "off", "0"])).then_some(yes)
}

pub fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}
