//! The `weir` command: arguments, progress and printing. The work is done in `weir_table`.

mod args;
mod commands;
mod error;
mod history;
mod inspect;
mod interrupt;
mod output;
mod progress;
mod screen;
mod skew;
mod summary;

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;

pub use output::Cells;

/// Runs a command line, whose first word is the program's name, and returns its exit status. Call it once in
/// a process: it installs signal handlers, and exits the process on invalid arguments.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = args::CommandLine::parse_from(words);
    // A caught panic is reported as an error, so the default hook would print it twice. The hook stays if the
    // user asked for a backtrace.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let result = weir_engine::catch_panic(|| commands::run(&arguments));
    match result.unwrap_or_else(|panic| Err(weir_engine::Error::Internal(panic).into())) {
        Ok(()) => 0,
        Err(error) if error.is_closed_pipe() => 0,
        Err(error) => {
            // If standard error is closed too, only the exit status can report the failure.
            let _ = writeln!(
                std::io::stderr(),
                "weir: {}",
                screen::printable(error.to_string().as_bytes())
            );
            error.exit_status()
        }
    }
}
