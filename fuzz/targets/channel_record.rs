//! The payload of a record in a channel's log decodes, or is refused, within the memory limit.

#![no_main]

libfuzzer_sys::fuzz_target!(|payload: &[u8]| {
    flumewasm_channel::parse_record(payload);
    // Again with the trailer that says "no bodies", which random bytes rarely end in.
    flumewasm_channel::parse_record(&[payload, &[0; 4]].concat());
});
