//! What becomes of JSON keys that have no column.
//!
//! A value is never left out in silence. It is counted, or kept in `rest`, or asks for a new column,
//! or makes its event a dead letter.

use std::collections::HashSet;
use std::fmt::Write;

use super::names::{column_name, likeness};
use super::{Losses, scalar};
use crate::error::shorten;
use crate::settings::{Rows, UnknownKeys};
use crate::{Column, Schema, Type, Unfit};

/// How many different unknown keys one parser names. The rest are only counted.
const MAX_NAMED_KEYS: usize = 100;

/// The most columns that new ones bring a table to, unless the sink says otherwise.
const MAX_COLUMNS: usize = 1000;

/// The type of a new column of numbers. It holds any 64-bit integer, signed or not, and fractions.
const NUMBER: Type = Type::Decimal {
    precision: 38,
    scale: 18,
};

/// A number with more places than this is taken for a float, whose next may be of any size.
const MAX_FIXED_PLACES: u8 = 9;

pub(super) struct Unknown {
    action: UnknownKeys,
    has_rest: bool,
    schema: Schema,
    pub max_columns: usize,
    /// A key for one of these most likely repeats its partition, so it is neither added nor rejected.
    pub partition_columns: Vec<String>,
    pub named_keys: HashSet<String, foldhash::fast::RandomState>,
    /// Room for the name of a key within another.
    path: String,
    /// The members that this body has for `rest`, after the brace that opens them.
    rest: String,
    /// The columns that this body needs.
    pub new_columns: Vec<Column>,
    /// Why this body cannot be a row. It waits, since any other fault of the body says more.
    refusal: Option<Unfit>,
}

impl Unknown {
    pub fn new(rows: &Rows, schema: &Schema) -> Self {
        Self {
            action: rows.unknown_keys,
            has_rest: rows.rest.is_some(),
            schema: schema.clone(),
            max_columns: MAX_COLUMNS,
            partition_columns: Vec::new(),
            named_keys: HashSet::default(),
            path: String::new(),
            rest: String::new(),
            new_columns: Vec::new(),
            refusal: None,
        }
    }

    #[inline]
    pub fn begin_body(&mut self) {
        self.rest.clear();
        self.new_columns.clear();
        self.refusal = None;
    }

    /// Whether unknown keys are stored, in one way or another.
    pub fn are_stored(&self) -> bool {
        self.has_rest || self.action == UnknownKeys::Add
    }

    /// Whether `value` needs no place. A null says nothing of its type, so it adds no column.
    pub fn is_needless(&self, value: &str) -> bool {
        self.action == UnknownKeys::Add && value == "null"
    }

    /// Whether `number` would be rounded in a column that may have been added for it.
    #[inline]
    pub fn would_round(&self, kind: &Type, number: &str) -> bool {
        self.action == UnknownKeys::Add
            && *kind == NUMBER
            && scalar::exact(scalar::trim(number), 18).is_err()
    }

    /// Deals with a member of the row's own object. `key` is as written, and `name` is its text.
    pub fn member(&mut self, key: &str, name: &str, value: &str, losses: &mut Losses) {
        if self.is_needless(value) {
            return;
        }
        let is_partition: bool = self
            .partition_columns
            .iter()
            .any(|it| likeness(name, it).is_some());
        let obstacle: Option<String> = match self.action {
            UnknownKeys::Add if !is_partition => match self.add_column(name, value) {
                Ok(()) => return,
                Err(obstacle) => Some(obstacle),
            },
            _ => None,
        };
        match obstacle {
            _ if self.has_rest => self.keep(key, value),
            Some(obstacle) => self.refuse(name, &obstacle),
            None if is_partition => self.count(name, losses),
            None => self.leave_out(name, losses),
        }
    }

    /// Deals with a key `name` within the value of `parent`, which is a column or another key.
    /// Returns whether `rest` must take that value whole.
    pub fn within(&mut self, parent: &str, name: &str, value: &str, losses: &mut Losses) -> bool {
        if self.is_needless(value) {
            return false;
        }
        if self.has_rest {
            return true;
        }
        let mut path: String = std::mem::take(&mut self.path);
        path.clear();
        path.extend([parent, if name.is_empty() { "" } else { "." }, name]);
        match self.action {
            UnknownKeys::Add => self.refuse(
                &path,
                "only columns are added, not a struct's fields; add the field yourself",
            ),
            _ => self.leave_out(&path, losses),
        }
        self.path = path;
        false
    }

    /// Adds a member to `rest`. Both parts are JSON.
    pub fn keep(&mut self, key: &str, value: &str) {
        let mark: char = if self.rest.is_empty() { '{' } else { ',' };
        // Writing to a string cannot fail.
        let _ = write!(self.rest, "{mark}{key}:{value}");
    }

    /// The object for `rest`, or empty text. The caller gives it [`back`](Self::give_back).
    pub fn take_rest(&mut self) -> String {
        if !self.rest.is_empty() {
            self.rest.push('}');
        }
        std::mem::take(&mut self.rest)
    }

    pub fn give_back(&mut self, rest: String) {
        self.rest = rest;
    }

    /// Says why the body cannot be a row because of its unknown keys.
    #[inline]
    pub fn take_refusal(&mut self) -> Result<(), Unfit> {
        self.refusal.take().map_or(Ok(()), Err)
    }

    /// Counts and names a key that is not stored, unless such keys are rejected.
    fn leave_out(&mut self, name: &str, losses: &mut Losses) {
        if self.action == UnknownKeys::Reject {
            return self.refuse_with(|| {
                format!(
                    "has the key {:?}, for which there is no column; add one, or change \
                     `unknown-keys`",
                    shorten(name.as_bytes())
                )
            });
        }
        self.count(name, losses);
    }

    fn count(&mut self, name: &str, losses: &mut Losses) {
        losses.unknown_keys += 1;
        if self.named_keys.len() < MAX_NAMED_KEYS {
            let name = shorten(name.as_bytes());
            if !self.named_keys.contains(&*name) {
                self.named_keys.insert(name.to_string());
                losses.new_keys.push(name.into_owned());
            }
        }
    }

    fn refuse(&mut self, name: &str, obstacle: &str) {
        self.refuse_with(|| {
            format!(
                "has the key {:?}, which gets no column: {obstacle}, or set `rest`",
                shorten(name.as_bytes())
            )
        });
    }

    fn refuse_with(&mut self, reason: impl FnOnce() -> String) {
        self.refusal.get_or_insert_with(|| Unfit::body(reason()));
    }

    /// Asks for a column, or says what is in the way and what the user can do.
    fn add_column(&mut self, key: &str, value: &str) -> Result<(), String> {
        const CURE: &str = "give it a column in `map`";
        let Some(name) = column_name(key) else {
            return Err(format!(
                "a name is letters, digits and underscores, at most 128 of them; {CURE}"
            ));
        };
        let is_alike = |column: &&Column| likeness(key, &column.name).is_some();
        // The second of two spellings meets the first one's column when the body is read again.
        if self.new_columns.iter().any(|new| is_alike(&new)) {
            return Ok(());
        }
        let columns: &[Column] = self.schema.columns();
        if columns.len() + self.new_columns.len() >= self.max_columns {
            return Err(format!(
                "columns are added only up to {}; add it yourself",
                self.max_columns
            ));
        }
        if let Some(Column { name: taken, .. }) = columns.iter().find(is_alike) {
            return Err(format!("`{taken}` is filled from elsewhere; {CURE}"));
        }
        let kind: Type = new_type(value);
        self.new_columns.push(Column::new(name, kind));
        Ok(())
    }
}

/// A type that holds `value`, and the values that are likely to follow it. Text holds any JSON as
/// it was written.
fn new_type(value: &str) -> Type {
    let is_fixed = || {
        let fits = |unscaled: i128| unscaled.unsigned_abs() < 10u128.pow(20 + 9);
        !value.contains(['e', 'E']) && scalar::exact(value, MAX_FIXED_PLACES).is_ok_and(fits)
    };
    match value.as_bytes() {
        [b't' | b'f', ..] => Type::Boolean,
        [b'-' | b'0'..=b'9', ..] if is_fixed() => NUMBER,
        _ => Type::String,
    }
}
