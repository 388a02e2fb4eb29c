//! Where a key lives. Stored state depends on these functions, so they must never change.

/// Keys fall into this many shards, whatever the number of workers.
pub const SHARDS: usize = 256;

/// The hash of a packed key. Its top bits are the key's shard.
#[inline]
pub fn hash_key(key: &[u8]) -> u32 {
    (xxhash_rust::xxh3::xxh3_64(key) >> 32) as u32
}

#[inline]
pub fn shard_of(hash: u32) -> usize {
    (hash >> (u32::BITS - SHARDS.ilog2())) as usize
}
