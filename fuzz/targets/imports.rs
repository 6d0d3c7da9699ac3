#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| sayso_fuzz::imports::check(input));
