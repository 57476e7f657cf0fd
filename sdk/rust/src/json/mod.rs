//! Validating JSON and finding fields in it, without a tree.
//!
//! - A document is one object or array, strictly as in RFC 8259, in UTF-8, nested at most
//!   [`MAX_DEPTH`] deep. A leading byte-order mark and surrounding blanks are allowed.
//! - A [`Value`] is a slice of the document, so numbers and key order stay as they were written.
//! - Of two members with the same name, the last counts.
//!
//! ```
//! use flumewasm_sdk::json;
//!
//! let order = json::parse(br#"{"id": 7, "items": [{"sku": "a-1"}]}"#)?;
//! assert_eq!(order.get("id").and_then(|id| id.as_i64()), Some(7));
//! let sku = order.find(&"items[0].sku".parse()?);
//! assert_eq!(sku.and_then(|sku| sku.text()).as_deref(), Some("a-1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each lookup scans its value again. A [`Selector`] finds several fields while it validates.
//!
//! Give [`parse`] and [`Selector::select`] the event's own [`body`](crate::Event::body), not a copy
//! or a part of it. The agent then scans the whole batch outside the sandbox, and only once for all
//! the plugins of a chain. The results are the same either way.

mod batch;
mod block;
mod path;
mod scan;
mod value;

use std::cell::RefCell;
use std::fmt;

use batch::Answers;
pub(crate) use batch::Cursor;
pub use path::{Field, Path, Selection, Selector};
pub use value::{Kind, Value, compact};

/// How deep objects and arrays may nest.
pub const MAX_DEPTH: usize = 512;

/// Validates a document.
#[inline]
pub fn parse(body: &[u8]) -> Result<Value<'_>, Error> {
    thread_local!(static ANSWERS: RefCell<Answers> = const { RefCell::new(Answers::NONE) });
    let known = ANSWERS.with_borrow_mut(|answers| {
        let answer = answers.about(body, &[])?;
        Some(Value::new(answer.text, answer.root))
    });
    known.map_or_else(|| parse_here(body), Ok)
}

#[inline(never)]
fn parse_here(body: &[u8]) -> Result<Value<'_>, Error> {
    scan::document(body, |_, _, _| ()).map(|(text, root)| Value::new(text, root))
}

/// Why a body is not JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    problem: Problem,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    NotUtf8,
    NotContainer,
    Syntax,
    Truncated,
    TooDeep,
    Trailing,
}

impl Error {
    /// How many bytes of the body come before the fault.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("not JSON: ")?;
        match self.problem {
            Problem::NotUtf8 => formatter.write_str("invalid UTF-8"),
            Problem::NotContainer => formatter.write_str("expected { or ["),
            Problem::Syntax => formatter.write_str("unexpected character"),
            Problem::Truncated => formatter.write_str("cut short"),
            Problem::TooDeep => write!(formatter, "nested more than {MAX_DEPTH} deep"),
            Problem::Trailing => formatter.write_str("more text after the end"),
        }?;
        write!(formatter, " at byte {}", self.offset)
    }
}

impl std::error::Error for Error {}
