//! Packs the relocations of a release build. They are read at each start, and would keep 0.4 MiB resident on every
//! node. The program then needs glibc 2.36 or later, which its image has.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
