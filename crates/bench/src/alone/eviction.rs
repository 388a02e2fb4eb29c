//! Holding a child's heap and the page cache of its files to a limit, without a cgroup.
#![allow(unsafe_code, reason = "system calls that have no wrapper")]

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const SLICES: u64 = 16;
const PAGE_BYTES: u64 = 4096;
/// The page cache holds a file in aligned pieces of up to this size, and drops only whole ones.
const FOLIO_BYTES: u64 = 2 << 20;
const SYS_CACHESTAT: libc::c_long = 451;

pub struct Evictor {
    pid: Pid,
    handle: OwnedFd,
    directory: PathBuf,
    turn: u64,
}

struct StateFile {
    file: File,
    /// Where the child has mapped it, from its first byte.
    addresses: Option<Range<u64>>,
}

impl Evictor {
    /// For the files that the child has in `directory`, with or without names.
    pub fn new(pid: u32, directory: &Path) -> Result<Self> {
        // SAFETY: the call takes no pointer.
        let handle = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let handle = unsafe { OwnedFd::from_raw_fd(handle as i32) };
        Ok(Self {
            pid: Pid::from_raw(pid as i32),
            handle,
            directory: directory.canonicalize()?,
            turn: 0,
        })
    }

    /// Tells how many bytes were in use before.
    pub fn keep_within(&mut self, limit: u64) -> Result<u64> {
        let before = self.used(&self.files()?)?;
        if before > limit {
            kill(self.pid, Signal::SIGSTOP)?;
            let files = self.files()?;
            for _ in 0..SLICES {
                self.turn = (self.turn + 1) % SLICES;
                files.iter().try_for_each(|file| self.evict_slice(file)).context("cannot evict")?;
                if self.used(&files)? <= limit {
                    break;
                }
            }
            kill(self.pid, Signal::SIGCONT)?;
        }
        Ok(before)
    }

    fn files(&self) -> Result<Vec<StateFile>> {
        let mut files = Vec::new();
        for list in ["map_files", "fd"] {
            for link in fs::read_dir(format!("/proc/{}/{list}", self.pid))?.flatten() {
                let path = link.path();
                if !fs::read_link(&path).is_ok_and(|target| target.starts_with(&self.directory)) {
                    continue;
                }
                let address = |digits| u64::from_str_radix(digits, 16).ok();
                let name = link.file_name();
                let ends = name.to_str().and_then(|name| name.split_once('-'));
                let addresses = ends.and_then(|(start, end)| Some(address(start)?..address(end)?));
                match File::open(path) {
                    Ok(file) => files.push((file.metadata()?.ino(), StateFile { file, addresses })),
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                        return Err(error).context("only root can evict another process's pages");
                    }
                    // The child has let go of it.
                    Err(_) => {}
                }
            }
        }
        files.sort_by_key(|&(inode, _)| inode);
        files.dedup_by_key(|&mut (inode, _)| inode);
        Ok(files.into_iter().map(|(_, file)| file).collect())
    }

    fn used(&self, files: &[StateFile]) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let heap =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        let mut bytes = heap.map_or(Ok(0), |kilobytes| kilobytes.trim().parse::<u64>())? << 10;
        for StateFile { file, .. } in files {
            let (whole, mut counts) = ([0_u64; 2], [0_u64; 5]);
            // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`.
            let result = unsafe {
                libc::syscall(
                    SYS_CACHESTAT,
                    file.as_raw_fd(),
                    whole.as_ptr(),
                    counts.as_mut_ptr(),
                    0,
                )
            };
            Errno::result(result).context("counting cached pages needs Linux 6.5")?;
            bytes += counts[0] * PAGE_BYTES;
        }
        Ok(bytes)
    }

    /// The kernel drops only pages that are clean and that nobody has mapped.
    fn evict_slice(&self, StateFile { file, addresses }: &StateFile) -> Result<()> {
        let length = file.metadata()?.len().div_ceil(SLICES).next_multiple_of(FOLIO_BYTES);
        let start = self.turn * length;
        file.sync_data()?;
        if let Some(mapped) = addresses.as_ref().filter(|mapped| mapped.start + start < mapped.end)
        {
            let first = mapped.start + start;
            let slice =
                libc::iovec { iov_base: first as _, iov_len: length.min(mapped.end - first) as _ };
            let (call, child) = (libc::SYS_process_madvise, self.handle.as_raw_fd());
            // SAFETY: `slice` outlives the call, and its addresses are the child's.
            let result =
                unsafe { libc::syscall(call, child, &slice, 1_usize, libc::MADV_PAGEOUT, 0) };
            match Errno::result(result) {
                // The child may have unmapped it, or ended, before it was stopped.
                Ok(_) | Err(Errno::ENOMEM | Errno::ESRCH) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(posix_fadvise(file, start as _, length as _, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
    }
}
