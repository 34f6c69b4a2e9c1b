//! The C entry points. Each converts its arguments and calls the crates below; `include/weir.h` is
//! generated from the comments here.
//!
//! The library keeps the system allocator, so that a host's own `malloc` and its tools see it all.

mod error;
mod history;
mod options;
mod output;
mod scan;
mod skew;
mod splits;
mod storage;
mod write;

/// Rises when the interface gains something. Nothing is ever taken away.
pub const WEIR_ABI_VERSION: u32 = 2;

/// The WEIR_ABI_VERSION of the library that was loaded. It must be at least the header's.
#[unsafe(no_mangle)]
pub extern "C" fn weir_abi_version() -> u32 {
    WEIR_ABI_VERSION
}

#[test]
fn the_header_is_up_to_date() {
    let folder = env!("CARGO_MANIFEST_DIR");
    let config = cbindgen::Config::from_root_or_default(folder);
    let bindings = cbindgen::Builder::new()
        .with_config(config)
        .with_src(format!("{folder}/src/lib.rs"))
        .generate()
        .unwrap();
    let (mut generated, path) = (Vec::new(), format!("{folder}/../include/weir.h"));
    bindings.write(&mut generated);
    if std::env::var_os("WEIR_WRITE_HEADERS").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read(&path).unwrap() == generated, "run `make headers`");
}
