//! The SDK's promises, checked natively.

mod events;
mod json;
mod settings;
mod time;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases,
        ..Config::default()
    }
}
