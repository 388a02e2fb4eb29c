//! An open file or pipe, as UTF-8 text that many threads read at offsets.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use encoding_rs::Encoding;

use super::spool::{self, Spool};
use super::{FileError, Framing, Problem, STDIN, is_pipe};

/// How much of a file its header, framing and columns are judged by.
const HEAD_BYTES: u64 = 1 << 20;
const PIPE_PATIENCE: Duration = Duration::from_secs(1);
/// How the files start that are most often given in place of text.
const NOT_TEXT: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "a spreadsheet or a zip archive"),
    (b"\xd0\xcf\x11\xe0", "a spreadsheet"),
    (b"PAR1\x15", "Parquet"),
    (b"Obj\x01", "an Avro container"),
];

/// Clones share the open file.
#[derive(Clone)]
pub struct Input {
    path: Arc<PathBuf>,
    file: Arc<File>,
    spool: Option<Arc<Spool>>,
    /// What lay at the path when it was opened. A pipe has none.
    origin: Option<Arc<Metadata>>,
}

/// The start of a file, in whole lines where it has any.
pub struct Head {
    pub bytes: Vec<u8>,
    /// Whether asking again later may give more.
    pub growing: bool,
}

impl Input {
    /// Opens a file, or standard input for `-`. `charset` names its text encoding, if stated.
    pub fn open(path: &Path, charset: Option<&str>) -> Result<Self, FileError> {
        let lookup = |name: &str| {
            Encoding::for_label_no_replacement(name.as_bytes())
                .ok_or_else(|| FileError::new(path, Problem::UnknownEncoding(name.into())))
        };
        let charset = charset.map(lookup).transpose()?;
        match path.metadata() {
            _ if is_pipe(path) => Self::open_pipe(path, charset),
            Ok(found) if found.is_dir() => return Err(FileError::new(path, Problem::Directory)),
            _ => Self::open_file(path, charset),
        }
        .map_err(|error| FileError::new(path, error))
    }

    fn open_file(path: &Path, charset: Option<&'static Encoding>) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let origin = Some(Arc::new(file.metadata()?));
        let mut magic = Vec::new();
        file.by_ref().take(spool::MAGIC_BYTES).read_to_end(&mut magic)?;
        file.rewind()?;
        let (file, spool) = if spool::is_plain(&magic, charset) {
            (file, None)
        } else {
            Spool::start(file, charset).map(|(file, spool)| (file, Some(spool)))?
        };
        Ok(Self { path: Arc::new(path.into()), file: Arc::new(file), spool, origin })
    }

    /// A pipe can be read only once, so all who open it share one spool.
    fn open_pipe(path: &Path, charset: Option<&'static Encoding>) -> io::Result<Self> {
        static PIPES: Mutex<Vec<Input>> = Mutex::new(Vec::new());
        let mut pipes = PIPES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipe) = pipes.iter().find(|pipe| pipe.path() == path) {
            return Ok(pipe.clone());
        }
        let (file, spool) = if path == STDIN {
            Spool::start(io::stdin(), charset)?
        } else {
            Spool::start(File::open(path)?, charset)?
        };
        let path = Arc::new(path.into());
        let pipe = Self { path, file: Arc::new(file), spool: Some(spool), origin: None };
        pipes.push(pipe.clone());
        Ok(pipe)
    }

    /// The same file, to be superseded by what is written at `path`.
    pub(super) fn watching(self, path: &Path) -> Self {
        Self { path: Arc::new(path.into()), ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_pipe(&self) -> bool {
        self.origin.is_none()
    }

    /// Whether it has no name any more, and nothing has taken its path.
    pub fn is_deleted(&self) -> bool {
        self.spool.is_none()
            && self.file.metadata().is_ok_and(|file| file.nlink() == 0)
            && !self.path.exists()
    }

    /// The bytes of text so far. It rises while a file grows or is being unpacked.
    pub fn length(&self) -> Result<u64, FileError> {
        Ok(self.extent(0, true)?.0)
    }

    /// Whether there is text beyond `offset`.
    pub fn exceeds(&self, offset: u64) -> Result<bool, FileError> {
        Ok(self.extent(offset + 1, true)?.0 > offset)
    }

    /// The first mebibyte. `growing` says whether a regular file may still be appended to.
    pub fn head(&self, growing: bool) -> Result<Head, FileError> {
        let (length, ended) = self.extent(HEAD_BYTES + 1, growing)?;
        let mut buffer = Vec::new();
        self.read(0..length.min(HEAD_BYTES), &mut buffer)?;
        if (length > HEAD_BYTES || !ended)
            && let Some(last) = memchr::memrchr2(b'\n', b'\r', &buffer)
        {
            buffer.truncate(last + 1);
        }
        if let Some((_, kind)) = NOT_TEXT.iter().find(|(magic, _)| buffer.starts_with(magic)) {
            return Err(self.error(Problem::NotText(kind)));
        }
        let may_grow = !ended && (self.is_pipe() || self.spool.is_none());
        Ok(Head { bytes: buffer, growing: may_grow && length <= HEAD_BYTES })
    }

    /// As [`Self::head`], but a pipe is awaited until it has begun, and a moment longer.
    pub fn sample(&self) -> Result<Vec<u8>, FileError> {
        if let Some(spool) = self.spool.as_ref().filter(|_| self.is_pipe()) {
            spool.await_start(HEAD_BYTES, PIPE_PATIENCE);
        }
        Ok(self.head(false)?.bytes)
    }

    /// Reads a chunk that a [`Splitter`](super::Splitter) gave, and visits each record that is not
    /// blank with its offset. Keep `buffer` for the next call.
    #[inline]
    pub fn read_chunk(
        &self,
        framing: Framing,
        chunk: Range<u64>,
        buffer: &mut Vec<u8>,
        mut visit: impl FnMut(u64, &[u8]),
    ) -> Result<(), FileError> {
        let bytes = self.read(chunk.clone(), buffer)?;
        let mut at = 0;
        while at < bytes.len() {
            let (start, end) = framing.next_record(bytes, at);
            at = end.unwrap_or(bytes.len());
            if let Some(record) = framing.content(&bytes[start..at]) {
                visit(chunk.start + start as u64, record);
            }
        }
        Ok(())
    }

    /// The record that starts at `offset`, if the file still holds it.
    pub fn record_at(&self, framing: Framing, offset: u64) -> Result<Option<Vec<u8>>, FileError> {
        let (length, mut buffer) = (self.length()?.max(offset), Vec::new());
        let mut size = 1 << 10;
        loop {
            let bytes = self.read(offset..length.min(offset + size), &mut buffer)?;
            let (start, end) = framing.next_record(bytes, 0);
            if end.is_some() || offset + size >= length {
                return Ok(framing
                    .content(&bytes[start..end.unwrap_or(bytes.len())])
                    .map(Vec::from));
            }
            size *= 8;
        }
    }

    /// The length so far and whether it is final. A file that is being unpacked is awaited up to
    /// `wanted` bytes; a pipe is never awaited.
    pub(super) fn extent(&self, wanted: u64, growing: bool) -> Result<(u64, bool), FileError> {
        match &self.spool {
            Some(spool) => spool.wait_for(if self.is_pipe() { 0 } else { wanted }),
            None => self.file.metadata().map(|file| (file.len(), !growing)),
        }
        .map_err(|error| self.error(error))
    }

    /// Reads into the front of `buffer`, which only grows, so that it is not cleared every time.
    pub(super) fn read<'b>(
        &self,
        range: Range<u64>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8], FileError> {
        if let Some(spool) = &self.spool {
            spool.wait_for(range.end).map_err(|error| self.error(error))?;
        }
        let length = (range.end - range.start) as usize;
        if buffer.len() < length {
            buffer.resize(length, 0);
        }
        match self.file.read_exact_at(&mut buffer[..length], range.start) {
            Ok(()) => Ok(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.error(Problem::Truncated))
            }
            Err(error) => Err(self.error(error)),
        }
    }

    /// Why nothing more will come from this file although its path has more, if that is so.
    pub(super) fn superseded(&self) -> Option<Problem> {
        let (origin, now) = (self.origin.as_ref()?, self.path.metadata().ok()?);
        if (origin.dev(), origin.ino()) != (now.dev(), now.ino()) {
            // Until the new file is written to, its writer may still be busy with the old one.
            return (now.len() > 0).then_some(Problem::Replaced);
        }
        (self.spool.is_some() && now.len() != origin.len()).then_some(Problem::CannotFollow)
    }

    pub(super) fn error(&self, problem: impl Into<Problem>) -> FileError {
        FileError::new(&self.path, problem)
    }
}
