//! Where the output goes.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use weir_engine::FileRole;
use weir_engine::storage::{FileWriter, shown};
use weir_table::Session;

use crate::error::Result;
use crate::interrupt::cancel_on_interrupt;

const BUFFER_BYTES: usize = 64 << 10;

/// A stream such as standard output, or a file that appears only once it is complete.
pub enum Sink {
    /// Standard output, a device or a pipe.
    Stream(BufWriter<File>),
    /// A file and its path. Dropping it unfinished leaves no new file, and leaves any older file as it was.
    File(BufWriter<Box<dyn FileWriter>>, String),
}

impl Sink {
    /// Opens `path`, or standard output for `None`. For a regular file it also installs the interrupt
    /// handler, so that Ctrl-C removes the unfinished file.
    pub fn open(path: Option<&str>, session: &Session) -> Result<Self> {
        let Some(path) = path else {
            // Rust's `Stdout` is line-buffered and searches every write for a newline, so use the descriptor
            // directly.
            let stdout = io::stdout().as_fd().try_clone_to_owned()?;
            return Ok(Self::Stream(BufWriter::with_capacity(BUFFER_BYTES, stdout.into())));
        };
        Ok(Self::open_path(path, session)
            .map_err(|error| weir_engine::Error::from(error).in_file(FileRole::Output, path))?)
    }

    fn open_path(path: &str, session: &Session) -> io::Result<Self> {
        if std::fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return Ok(Self::Stream(BufWriter::with_capacity(
                BUFFER_BYTES,
                OpenOptions::new().write(true).open(path)?,
            )));
        }
        cancel_on_interrupt(session, 1)?;
        // If the path is a symbolic link, keep the link and replace its target.
        let target = std::fs::canonicalize(path)
            .ok()
            .and_then(|target| target.into_os_string().into_string().ok());
        let file = session.context.storage.replace(target.as_deref().unwrap_or(path))?;
        Ok(Self::File(BufWriter::with_capacity(BUFFER_BYTES, file), path.into()))
    }

    /// Flushes the output. A named file is always synced and then published. With `durably`, standard output
    /// is also synced if it is a file, and if it is a pipe, this waits until the reader has drained it.
    pub fn finish(mut self, durably: bool) -> Result<()> {
        self.flush()?;
        match self {
            Self::File(file, path) => {
                Ok(file.into_parts().0.finish().map_err(|error| naming(&path, error))?)
            }
            Self::Stream(stream) if durably => Ok(deliver(stream.get_ref())?),
            Self::Stream(_) => Ok(()),
        }
    }
}

fn deliver(stream: &File) -> io::Result<()> {
    match stream.metadata()?.file_type() {
        kind if kind.is_file() => stream.sync_all(),
        kind if kind.is_fifo() => wait_until_read(stream),
        _ => Ok(()),
    }
}

/// Waits until the pipe is empty, and fails if the reader leaves first. A successful write proves only that
/// the bytes reached the pipe's buffer.
fn wait_until_read(pipe: &File) -> io::Result<()> {
    // `poll` has no event for an empty pipe, so check at intervals. It does report that the reader has gone.
    const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };
    let mut reader_has_gone = false;
    while rustix::io::ioctl_fionread(pipe)? > 0 {
        if reader_has_gone {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let mut watched = [PollFd::new(pipe, PollFlags::empty())];
        reader_has_gone = rustix::io::retry_on_intr(|| poll(&mut watched, Some(&PAUSE)))? > 0;
    }
    Ok(())
}

fn naming(path: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", shown(path)))
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Stream(stream) => stream.write(bytes),
            Self::File(file, path) => file.write(bytes).map_err(|error| naming(path, error)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Stream(stream) => stream.flush(),
            Self::File(file, path) => file.flush().map_err(|error| naming(path, error)),
        }
    }
}
