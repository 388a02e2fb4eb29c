//! The order in which a `java.util.HashMap` yields its entries.

use bumpalo::Bump;
use bumpalo::collections::CollectIn;
use freshet_data::{Datum, List};

/// A map's entries by bucket, in a table sized for them, as ksqlDB's maps are. Within a bucket Java
/// keeps the order of insertion, which a stored map has lost, so there they stay in key order.
pub fn entries<'a>(map: List<'a>, arena: &'a Bump) -> &'a mut [(Datum<'a>, Datum<'a>)] {
    let mut entries: bumpalo::collections::Vec<_> = map.entries().collect_in(arena);
    let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two();
    entries.sort_unstable_by_key(|&(key, _)| {
        let hash = hash_code(key);
        ((hash ^ hash >> 16) as usize & (buckets - 1), key)
    });
    entries.into_bump_slice_mut()
}

fn hash_code(key: Datum<'_>) -> u32 {
    let folded = |bits: u64| (bits ^ bits >> 32) as u32;
    match key {
        Datum::Str(text) => text
            .encode_utf16()
            .fold(0, |hash: u32, unit| hash.wrapping_mul(31).wrapping_add(unit.into())),
        Datum::Int(value) => i32::try_from(value).map_or(folded(value as u64), |int| int as u32),
        Datum::Double(value) => folded(value.to_bits()),
        Datum::Bool(true) => 1231,
        Datum::Bool(false) => 1237,
        _ => 0,
    }
}
