//! One program for every target, which `WEIR_FUZZ` names. `make fuzz` runs it.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    // The engine reports a panic of the parquet crate as damage. One in Weir's own code is a finding.
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.location().is_none_or(|index| !index.file().contains("/registry/")) {
            abort(panic);
        }
    }));
    let name = std::env::var("WEIR_FUZZ").unwrap_or_default();
    let target = weir_fuzz::TARGETS.iter().find(|(known, _)| *known == name);
    target.map_or_else(|| std::process::exit(2), |(_, target)| *target)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
