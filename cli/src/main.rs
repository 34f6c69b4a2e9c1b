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

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = args::Arguments::parse();
    // A caught panic is reported as an error, once. Those who ask for a backtrace still get it.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let result = weir_engine::catch_panic(|| commands::run(&arguments));
    match result.unwrap_or_else(|panic| Err(weir_engine::Error::Internal(panic).into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        Err(error) => {
            // If standard error is gone too, the status is all that is left to give.
            let _ = writeln!(
                std::io::stderr(),
                "weir: {}",
                screen::printable(error.to_string().as_bytes())
            );
            error.exit_code()
        }
    }
}
