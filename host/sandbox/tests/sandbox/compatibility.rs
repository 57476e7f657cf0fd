//! Plugins that were built for a released WIT run unchanged.
//!
//! The files under `tests/frozen/VERSION` are never rebuilt, which their hashes enforce. Between
//! them they use every function and verdict of that version. A new version adds a directory.

use flumewasm_sandbox::short;

use super::*;

fn frozen(file: &[u8], hash: &str, settings: &[(&str, &str)]) -> (Rig, Chain) {
    let rig = Rig::empty();
    rig.install("p", file);
    let chain = rig.build(&[step("p", settings)]).unwrap();
    assert_eq!(short(&rig.status().hash), hash);
    (rig, chain)
}

#[test]
fn an_interceptor_of_0_1_0_still_runs() {
    let file = include_bytes!("../frozen/0.1.0/interceptor.wasm");
    let (_rig, mut chain) = frozen(file, "6f71cf1a7366", &[]);
    let input = ["keep", "drop", "reject", "twice", "rewrite", "imports"];
    let ran = run(&mut chain, &input);
    assert_eq!(ran.bodies[..4], ["keep", "twice", "twice", "rewritten"]);
    assert_eq!(Vec::from_iter(ran.output.event(3).headers()), [("a", "1")]);
    assert!(ran.bodies[4].ends_with(" 28800 true"));
    assert_eq!((ran.dropped, &*ran.letters[0].reason), (1, "not wanted"));
}

#[test]
fn a_packed_interceptor_of_0_1_0_still_runs() {
    let file = include_bytes!("../frozen/0.1.0/packed-interceptor.wasm");
    let (rig, mut chain) = frozen(file, "29f943bd2e65", &[("rules", ",=split")]);
    let input = ["keep", "!drop", "!reject", "a,b", "!tag", "!mark", "!trap"];
    let ran = run(&mut chain, &input);
    assert_eq!(ran.bodies, ["keep", "a", "b", "!tag", "!mark v0"]);
    assert_eq!(ran.output.event(3).header("version"), Some("v0"));
    assert_eq!((ran.dropped, ran.letter_offsets()), (1, vec![2, 6]));
    assert_says(&ran.letters[1].reason, &["this will not do"]);
    assert_eq!(rig.status().counters["seen"], 6);
}

#[test]
fn a_plugin_built_with_the_rust_sdk_of_0_1_0_still_runs() {
    let file = include_bytes!("../frozen/0.1.0/rust-sdk.wasm");
    let (_rig, mut chain) = frozen(file, "c30ff562607b", &[("hostHeader", "at")]);
    let output = run(&mut chain, &["x"]).output;
    let address = output.event(0).header("at").unwrap();
    assert!(address.parse::<std::net::IpAddr>().is_ok(), "{address}");
}
