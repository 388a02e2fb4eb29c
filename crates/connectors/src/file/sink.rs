//! Writes a file that appears whole or not at all.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{FileError, Problem};

/// Dropped unfinished, it leaves the path as it was.
pub struct FileSink {
    path: PathBuf,
    writer: BufWriter<NamedTempFile>,
}

impl FileSink {
    pub fn create(path: &Path) -> Result<Self, FileError> {
        // Renaming onto a link would replace the link, and onto a device the device.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if path.exists() && !path.is_file() {
            return Err(FileError::new(&path, Problem::NotRegular));
        }
        let temporary = hidden_sibling(&path).map_err(|error| FileError::new(&path, error))?;
        Ok(Self { path, writer: BufWriter::with_capacity(64 << 10, temporary) })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        self.writer.write_all(bytes).map_err(|error| FileError::new(&self.path, error))
    }

    /// Makes what was written durable and puts it in the path's place.
    pub fn finish(self) -> Result<(), FileError> {
        let publish = || {
            let temporary = self.writer.into_inner()?;
            temporary.as_file().sync_data()?;
            temporary.persist(&self.path)?;
            Ok(())
        };
        publish().map_err(|error: io::Error| FileError::new(&self.path, error))
    }
}

/// It has the permissions of the file that it will replace, or those of any new file.
fn hidden_sibling(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory)?;
    let permissions =
        path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
    tempfile::Builder::new().prefix(".freshet-").permissions(permissions).tempfile_in(directory)
}
