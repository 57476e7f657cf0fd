//! The host's JSON scanner, which checks text and finds its parts without building a tree.
//!
//! - It accepts exactly what `serde_json` does.
//! - Values stay as they were written, so a number keeps every digit.

pub mod index;
pub mod scan;
mod text;
mod vector;

pub use text::{unescape, unquote, utf8};
