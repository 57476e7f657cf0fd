//! `flumewasm schema`.

use crate::output;

pub fn run() -> anyhow::Result<()> {
    output::line(serde_json::to_string_pretty(&flumewasm_config::schema())?)
}
