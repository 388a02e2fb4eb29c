//! A record's headers, packed in one byte slice: a name, then a value, and so on.

use super::field;

/// Appends a header to packed headers.
pub fn push(headers: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
    field::put_bytes(headers, Some(name));
    field::put_bytes(headers, value);
}

/// The names and values of packed headers, in order.
pub fn iter(mut headers: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    std::iter::from_fn(move || {
        Some((field::take_bytes(&mut headers)??, field::take_bytes(&mut headers)?))
    })
}
