//! Little-endian fields. Each `take` consumes one from the front, or gives `None` if it is cut off.

const NULL_LENGTH: u32 = u32::MAX;

/// Appends a length and then the bytes, which must be under 4 GiB.
pub fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    let length = bytes.map_or(NULL_LENGTH, |bytes| bytes.len() as u32);
    out.extend_from_slice(&length.to_le_bytes());
    out.extend_from_slice(bytes.unwrap_or_default());
}

pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_le_bytes(take(input)?) {
        NULL_LENGTH => Some(None),
        length => input.split_off(..length as usize).map(Some),
    }
}

pub fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (field, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(*field)
}
