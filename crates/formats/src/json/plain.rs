//! The commonest values, read eight bytes at a time: strings without escapes, and short whole
//! numbers. What these functions decline is left to `jiter`, which also judges what is malformed.

use crate::words::{ONES, TOP_BITS, below, equal, find, word};

/// What is between the quote at `at` and the next.
#[inline(always)]
pub fn string(bytes: &[u8], at: usize) -> Option<&[u8]> {
    // The flipped bit puts a quote just above the control characters.
    let end = find(bytes, at + 1, |word| below(word ^ (ONES * 2), b' ' + 1) | equal(word, b'\\'));
    (bytes.get(end) == Some(&b'"')).then(|| &bytes[at + 1..end])
}

/// The number of up to 15 digits at `at`, and where it ends.
#[inline(always)]
pub fn natural(bytes: &[u8], at: usize) -> Option<(i64, usize)> {
    const POWERS: [u64; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];
    let (mut value, mut length) = digits(word(bytes, at));
    if length == 8 {
        let (low, more) = digits(word(bytes, at + 8));
        (value, length) = (value * POWERS.get(more)? + low, 8 + more);
    }
    let is_whole = !matches!(bytes.get(at + length), Some(b'.' | b'e' | b'E'));
    let is_padded = length > 1 && bytes[at] == b'0';
    (length > 0 && is_whole && !is_padded).then_some((value as i64, at + length))
}

/// The value and count of the digits that a word begins with.
#[inline(always)]
fn digits(word: u64) -> (u64, usize) {
    let values = word ^ (ONES * u64::from(b'0'));
    let count =
        ((values.wrapping_add(ONES * (0x80 - 10)) | values) & TOP_BITS).trailing_zeros() / 8;
    // Neighbours are joined: digits into pairs, pairs into fours, and those into one.
    let ones = values.unbounded_shl(64 - 8 * count);
    let pairs = ones.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_ends_at_its_quote_unless_it_needs_care() {
        for (length, byte) in (0..20).flat_map(|length| (0..=255).map(move |byte| (length, byte))) {
            let text = [&b"       \""[..], &vec![b'!'; length], &[byte, b'"']].concat();
            let expected = match byte {
                b'\\' | ..b' ' => None,
                b'"' => Some(length),
                _ => Some(length + 1),
            };
            assert_eq!(string(&text, 7).map(<[u8]>::len), expected, "{text:?}");
            assert_eq!(string(&text[..8 + length], 7), None);
        }
    }

    #[test]
    fn a_number_ends_at_any_byte_but_a_digit() {
        for (length, byte) in (0..18).flat_map(|length| (0..=255).map(move |byte| (length, byte))) {
            let number = &"908172635445362718"[..length];
            let text = [b"        ", number.as_bytes(), &[byte]].concat();
            let is_plain = length < 16 && !b".eE".contains(&byte);
            let expected =
                number.parse().ok().filter(|_| is_plain).map(|value| (value, 8 + length));
            assert!(byte.is_ascii_digit() || natural(&text, 8) == expected, "{text:?}");
        }
        assert_eq!(natural(b"       0", 7), Some((0, 8)));
        assert_eq!(natural(b"[123]", 1), Some((123, 4)));
        assert_eq!(natural(b"      01", 6), None);
    }
}
