//! The agent's index of JSON finds what the Rust SDK's own scanner does.
//!
//! An input is paths, one to a line, and then bodies, each after a byte 0xfe.

#![no_main]

use flumewasm_json::index::Paths;
use flumewasm_sdk::json::Path;

#[path = "../../host/json/tests/agreement/mod.rs"]
mod agreement;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.split(|&byte| byte == 0xfe);
    let lines = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let mut paths = Vec::new();
    for path in lines.lines().filter(|path| path.len() <= 1024).take(64) {
        let is_path = path.parse::<Path>().is_ok();
        assert_eq!(Paths::new(&[path]).is_ok(), is_path, "{path}");
        if is_path {
            paths.push(path.to_owned());
        }
    }
    agreement::assert_agreement(&Vec::from_iter(parts), &paths);
});
