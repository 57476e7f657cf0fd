//! Keeps every event. It does not declare `headers-only`, so whole events cross the boundary.

use flumewasm_sdk::{Event, Verdict};

fn intercept(_: Event) -> Verdict {
    Verdict::Keep
}

flumewasm_sdk::export!(fn intercept, Stateless);
