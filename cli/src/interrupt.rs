//! Signals, for the commands that must clean up before they stop.

use std::io;

use weir_table::Session;

/// Installs the interrupt handler, which a process can do only once. The first interrupt cancels the work,
/// which then cleans up. A second exits at once with `hasty_status`.
pub fn cancel_on_interrupt(session: &Session, hasty_status: i32) -> io::Result<()> {
    // With SIGXFSZ ignored, a file size limit fails the write as a full disk does, and does not kill the
    // process.
    // SAFETY: ignoring a signal installs no handler, so no code runs because of it.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let cancellation = session.context.cancellation.clone();
    let handler = move || match cancellation.check() {
        Ok(()) => cancellation.cancel(),
        Err(_) => std::process::exit(hasty_status),
    };
    ctrlc::set_handler(handler).map_err(io::Error::other)
}
