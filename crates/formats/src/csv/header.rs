//! Matches declared columns with the cells of a header.

use freshet_data::Field;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::FormatError;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The cell of each declared column.
    pub(super) cells: Vec<usize>,
    /// The number of cells, without unnamed ones at the end.
    pub(super) width: usize,
}

/// Ways to compare names, the strictest first: as they are, in any case, and by letters and
/// digits alone, so that `Order ID` and `orderId` are both `ORDER_ID`.
const SPELLINGS: [fn(&str) -> String; 3] = [str::to_owned, str::to_uppercase, letters];

pub fn letters(name: &str) -> String {
    name.to_uppercase().chars().filter(|mark| mark.is_alphanumeric()).collect()
}

impl Header {
    pub(super) fn positional(width: usize) -> Self {
        Self { cells: (0..width).collect(), width }
    }

    pub(super) fn new(names: &[String], fields: &[Field]) -> Result<Self, FormatError> {
        let indexes = SPELLINGS.map(|spell| {
            let mut index = HashMap::<_, Vec<usize>>::new();
            for (cell, name) in names.iter().enumerate() {
                index.entry(spell(name)).or_default().push(cell);
            }
            index.remove("");
            index
        });
        let find = |Field { name, .. }: &Field| {
            let found = SPELLINGS.iter().zip(&indexes).find_map(|(spell, by)| by.get(&spell(name)));
            match found.map(Vec::as_slice) {
                Some([cell]) => Ok(*cell),
                Some([one, other, ..]) => Err(FormatError(format!(
                    "column {name} matches cells {} and {} of the header; rename one of them",
                    one + 1,
                    other + 1
                ))),
                _ => Err(missing(name, names)),
            }
        };
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok(Self { cells: fields.iter().map(find).collect::<Result<_, _>>()?, width })
    }
}

fn missing(column: &str, names: &[String]) -> FormatError {
    let shown = |name: &str| name.chars().take(60).collect::<String>();
    let likeness = |name: &str| strsim::jaro_winkler(&letters(&shown(name)), &letters(column));
    let nearest = names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let advice = if is_garbled(names) {
        "the header is not UTF-8, so state the file's ENCODING, such as 'EUC-KR' or 'UTF-16LE'"
            .into()
    } else {
        format!(
            "the nearest name there is \"{}\". A file with no header is read as 'DELIMITED'",
            nearest.map(|name| shown(name)).unwrap_or_default()
        )
    };
    FormatError(format!("the file's header has no column {column}; {advice}"))
}

pub fn is_garbled(names: &[String]) -> bool {
    names.iter().any(|name| name.contains([char::REPLACEMENT_CHARACTER, '\0']))
}
