//! The calls into librdkafka that the `rdkafka` crate lacks, or makes too dear for each record.
#![allow(unsafe_code)]

pub mod admin;
mod consume;
mod produce;

use std::ffi::{CStr, CString, c_char};
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;

pub use self::consume::{Fetched, PartitionQueue};
pub use self::produce::Producer;

/// How long a broker has to answer a question.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// An error as librdkafka gives it.
#[derive(Clone)]
pub struct Failure {
    pub code: Code,
    pub message: String,
}

impl Failure {
    /// # Safety
    /// `message` is null or a C string.
    unsafe fn new(code: RDKafkaRespErr, message: *const c_char) -> Self {
        let code = Code::from(code);
        if message.is_null() {
            return Self { code, message: code.to_string() };
        }
        // SAFETY: the caller's promise.
        Self { code, message: unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned() }
    }

    /// # Safety
    /// As for [`Failure::new`].
    unsafe fn check(code: RDKafkaRespErr, message: *const c_char) -> Result<(), Self> {
        match Code::from(code) {
            Code::NoError => Ok(()),
            // SAFETY: the caller's promise.
            _ => Err(unsafe { Self::new(code, message) }),
        }
    }

    fn invalid(message: &str) -> Self {
        Self { code: Code::InvalidArgument, message: message.to_owned() }
    }
}

/// A librdkafka object, which must be dropped before the client that it belongs to.
struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or an object that the caller owns and that `destroy` frees.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Result<Self, Failure> {
        if pointer.is_null() {
            return Err(Failure::invalid("the Kafka client refused an argument"));
        }
        Ok(Self { pointer, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.destroy)(self.pointer) }
    }
}

// SAFETY: no librdkafka object is tied to the thread that made it.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: the only objects that threads share are topic handles, which lock themselves.
unsafe impl<T> Sync for Owned<T> {}

fn c_string(text: &str) -> Result<CString, Failure> {
    CString::new(text).map_err(|_| Failure::invalid("a name holds a NUL character"))
}

/// # Safety
/// `pointer` is null, or points to `length` values that stay unchanged for `'a`.
unsafe fn slice<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, length) })
}
