//! Turns a pipe, or a compressed or re-encoded file, into a temporary file of UTF-8 text that
//! workers can read at any offset. A thread fills it while they read.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// How much of a file's start tells whether it needs converting.
pub const MAGIC_BYTES: u64 = 4;

/// Whether a file that starts with `magic` can be read where it lies.
pub fn is_plain(magic: &[u8], charset: Option<&'static Encoding>) -> bool {
    let marked = Encoding::for_bom(magic).map(|(encoding, _)| encoding);
    !magic.starts_with(GZIP)
        && !magic.starts_with(ZSTD)
        && marked.or(charset).is_none_or(|encoding| encoding == UTF_8)
}

#[derive(Default)]
pub struct Spool {
    progress: Mutex<Progress>,
    advanced: Condvar,
}

#[derive(Default)]
struct Progress {
    length: u64,
    outcome: Option<Result<(), String>>,
}

impl Spool {
    /// Starts to fill a temporary file from `source`. It stops if the spool is dropped.
    pub fn start(
        source: impl Read + Send + 'static,
        charset: Option<&'static Encoding>,
    ) -> io::Result<(File, Arc<Self>)> {
        let file = tempfile::tempfile()?;
        let spool = Arc::new(Self::default());
        let (writer, handle) = (file.try_clone()?, Arc::downgrade(&spool));
        thread::Builder::new().name("spool".into()).spawn(move || {
            let outcome = text(source, charset).and_then(|text| fill(text, writer, &handle));
            if let Some(spool) = handle.upgrade() {
                let outcome = outcome.map_err(|error| error.to_string());
                spool.update(|progress| progress.outcome = Some(outcome));
            }
        })?;
        Ok((file, spool))
    }

    /// Waits for `length` bytes or the end, then gives the length and whether it is final.
    pub fn wait_for(&self, length: u64) -> io::Result<(u64, bool)> {
        let progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let progress = self
            .advanced
            .wait_while(progress, |progress| progress.length < length && progress.outcome.is_none())
            .unwrap_or_else(PoisonError::into_inner);
        match &progress.outcome {
            Some(Err(cause)) => Err(io::Error::other(format!("cannot unpack or copy it: {cause}"))),
            outcome => Ok((progress.length, outcome.is_some())),
        }
    }

    /// Waits for a first byte, then no longer than `patience` for `length` bytes.
    pub fn await_start(&self, length: u64, patience: Duration) {
        drop(self.wait_for(1));
        let progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let is_short =
            |progress: &mut Progress| progress.length < length && progress.outcome.is_none();
        drop(self.advanced.wait_timeout_while(progress, patience, is_short));
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress.lock().unwrap_or_else(PoisonError::into_inner));
        self.advanced.notify_all();
    }
}

fn text(
    mut source: impl Read + 'static,
    charset: Option<&'static Encoding>,
) -> io::Result<impl Read> {
    let mut magic = Vec::new();
    source.by_ref().take(MAGIC_BYTES).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(source);
    let unpacked: Box<dyn Read> = if magic.starts_with(GZIP) {
        Box::new(MultiGzDecoder::new(whole))
    } else if magic.starts_with(ZSTD) {
        Box::new(zstd::Decoder::new(whole)?)
    } else {
        Box::new(whole)
    };
    // UTF-8 passes through untouched, so that a damaged byte is reported rather than replaced.
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(charset.filter(|charset| *charset != UTF_8))
        .bom_override(true)
        .utf8_passthru(true)
        .build(unpacked))
}

fn fill(mut text: impl Read, mut file: File, spool: &Weak<Spool>) -> io::Result<()> {
    let mut block = vec![0; 256 << 10];
    loop {
        let length = match text.read(&mut block) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other?,
        };
        let Some(spool) = spool.upgrade().filter(|_| length > 0) else { return Ok(()) };
        file.write_all(&block[..length])?;
        spool.update(|progress| progress.length += length as u64);
    }
}
