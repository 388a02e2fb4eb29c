//! Searching text eight bytes at a time. For short values that beats a call to `memchr`.

pub const ONES: u64 = u64::MAX / 255;
pub const TOP_BITS: u64 = ONES * 0x80;

/// The bytes from `at` on, lowest first, and zeros after their end.
#[inline(always)]
pub fn word(bytes: &[u8], at: usize) -> u64 {
    let passed = |loaded: usize| 8 * (at + loaded - bytes.len()) as u32;
    match (bytes.get(at..).and_then(<[u8]>::first_chunk), bytes.last_chunk()) {
        (Some(next), _) => u64::from_le_bytes(*next),
        (None, Some(last)) => u64::from_le_bytes(*last).unbounded_shr(passed(8)),
        (None, None) => bytes.iter().skip(at).rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Marks the first byte that is below `bound`, and perhaps some after it.
#[inline(always)]
pub fn below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word & TOP_BITS
}

/// Marks the first of these bytes, and perhaps some after it.
#[inline(always)]
pub fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// Where the first byte from `at` on is that `mark` marks, or else the end.
#[inline(always)]
pub fn find(bytes: &[u8], mut at: usize, mark: impl Fn(u64) -> u64) -> usize {
    loop {
        let marks = mark(word(bytes, at));
        at += marks.trailing_zeros() as usize / 8;
        if marks != 0 || at >= bytes.len() {
            return at.min(bytes.len());
        }
    }
}
