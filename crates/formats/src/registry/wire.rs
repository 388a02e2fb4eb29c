//! Varints and counted bytes, which Avro and Protobuf share. Readers advance the slice they get.

/// Why a value cannot be read or written.
pub type Fault = String;

#[cold]
pub fn truncated() -> Fault {
    "the record ends in the middle of a value".into()
}

#[inline]
pub fn varint(input: &mut &[u8]) -> Result<u64, Fault> {
    let mut value = 0;
    for (index, &byte) in input.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *input = &input[index + 1..];
            return Ok(value);
        }
    }
    Err(if input.len() < 10 { truncated() } else { "a varint is longer than 10 bytes".into() })
}

#[inline]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline]
pub fn signed(input: &mut &[u8]) -> Result<i64, Fault> {
    varint(input).map(unzigzag)
}

#[inline]
pub fn take<'a>(input: &mut &'a [u8], length: u64) -> Result<&'a [u8], Fault> {
    input.split_off(..usize::try_from(length).unwrap_or(usize::MAX)).ok_or_else(truncated)
}

#[inline]
pub fn array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Fault> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(truncated)?;
    *input = rest;
    Ok(*bytes)
}

#[inline]
pub fn text(bytes: &[u8]) -> Result<&str, Fault> {
    freshet_data::utf8(bytes).ok_or_else(|| "a string is not UTF-8".into())
}

#[inline]
pub fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn put_signed(value: i64, out: &mut Vec<u8>) {
    put_varint(zigzag(value), out);
}
