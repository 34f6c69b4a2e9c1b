//! The `weir` program. The Python package runs the same [`weir_cli::main`].

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    weir_cli::main(std::env::args_os()).into()
}
