//! Signals, for the commands that must clean up before they stop.

use std::io;

use weir_table::Session;

/// The first interrupt cancels the work, which then unwinds. A second cannot wait, and exits with
/// `hasty_status`.
pub fn cancel_on_interrupt(session: &Session, hasty_status: i32) -> io::Result<()> {
    // A limit on file sizes then fails the write, as a full disk does, instead of ending the process.
    // SAFETY: ignoring a signal installs no handler, so no code runs because of it.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let cancellation = session.context.cancellation.clone();
    let handler = move || match cancellation.check() {
        Ok(()) => cancellation.cancel(),
        Err(_) => std::process::exit(hasty_status),
    };
    ctrlc::set_handler(handler).map_err(io::Error::other)
}
