//! Comparing the short byte strings that keys mostly are, for which a call to `memcmp` costs more
//! than the comparison.

use std::cmp::Ordering;

/// The first and last `N` bytes, which may overlap.
#[inline(always)]
fn ends<const N: usize>(bytes: &[u8]) -> Option<([u8; N], [u8; N])> {
    Some((*bytes.first_chunk()?, *bytes.last_chunk()?))
}

#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0 => true,
            length @ 1..4 => [0, length / 2, length - 1].iter().all(|&at| a[at] == b[at]),
            4..8 => ends::<4>(a) == ends::<4>(b),
            8..=16 => ends::<8>(a) == ends::<8>(b),
            _ => a == b,
        }
}

#[inline(always)]
pub fn compare_bytes(a: &[u8], b: &[u8]) -> Ordering {
    if let (Some(x), Some(y)) = (a.first_chunk::<8>(), b.first_chunk::<8>())
        && x != y
    {
        return u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y));
    }
    a.cmp(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_found_wherever_it_is() {
        for length in 0..20 {
            let plain = vec![7; length];
            assert!(same_bytes(&plain, &plain.clone()));
            assert!(!same_bytes(&plain, &vec![7; length + 1]));
            for at in 0..length {
                let mut higher = plain.clone();
                higher[at] = 8;
                assert!(!same_bytes(&plain, &higher));
                assert_eq!(compare_bytes(&plain, &higher), Ordering::Less);
            }
        }
    }
}
