fn main() {
    // Without a name of its own, programs would record the path at which they were linked to it.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libweir.so");
    }
}
