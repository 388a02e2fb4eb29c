//! Positions in text, counted in UTF-16 units.

pub fn length(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }
}

/// The byte offset of a unit, or the end. A unit inside a character gives that character's end,
/// so cutting there keeps every character whole and in exactly one of the two parts.
pub fn offset(text: &str, unit: usize) -> usize {
    let guess = unit.min(text.len());
    if text.as_bytes()[..guess].is_ascii() {
        return guess;
    }
    let mut passed = 0;
    let reached = |&(_, char): &(usize, char)| {
        let start = passed;
        passed += char.len_utf16();
        start >= unit
    };
    text.char_indices().find(reached).map_or(text.len(), |(at, _)| at)
}
