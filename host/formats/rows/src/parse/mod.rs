//! From an event's body to a row.
//!
//! An error in one value rejects the row or makes the value NULL, as the settings say. An error in
//! the body as a whole always rejects, since a row of NULLs would lose the event.

mod ahead;
mod choice;
mod csv;
mod digits;
mod fields;
mod header;
mod json;
mod key_order;
mod mapping;
mod names;
mod one_pass;
mod path;
mod scalar;
mod spelling;
mod split;
mod syntax;
mod time;
mod unknown;

use std::ops::AddAssign;
use std::time::Instant;

use ahead::{Ahead, Pace};
use fields::Fields;
use flumewasm_event::Event;
use mapping::Mapping;
pub(crate) use mapping::Origin;
use one_pass::OnePass;
pub(crate) use path::Path;
use scalar::ScalarError;
pub(crate) use time::TimeFormat;
use time::TimeReader;
use unknown::Unknown;

use crate::settings::{RowSource, Rows, UnfitValues};
use crate::{Column, Row, Schema, SetupError, TimeZone, Type, Unfit};

/// Makes rows of one schema.
pub struct Parser {
    schema: Schema,
    /// `None` for JSON.
    fields: Option<Fields>,
    one_pass: OnePass,
    mapping: Mapping,
    state: State,
    pace: Pace,
    /// Set while batches are shared among threads, whose parsers are made from `settings`.
    ahead: Option<Box<Ahead>>,
    settings: Box<(Rows, TimeZone)>,
}

/// What bodies held that their rows do not. Rejected bodies are not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Blank lines and header lines.
    pub skipped_lines: u64,
    /// JSON keys with no column or struct field, or whose place another key took.
    pub unknown_keys: u64,
    /// Fields after the last that the settings account for, unless empty, where that is allowed.
    pub extra_fields: u64,
    /// Unfit values that became NULL.
    pub nulled_values: u64,
    /// Unknown keys that this parser has not named before. They are event data: log them escaped.
    pub new_keys: Vec<String>,
}

impl Losses {
    /// The name and the amount of each counter that is not zero.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let counters = [
            ("unknown_keys", self.unknown_keys),
            ("extra_fields", self.extra_fields),
            ("nulled_values", self.nulled_values),
            ("skipped_lines", self.skipped_lines),
        ];
        counters.into_iter().filter(|&(_, amount)| amount > 0)
    }
}

impl AddAssign for Losses {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.skipped_lines += other.skipped_lines;
        self.unknown_keys += other.unknown_keys;
        self.extra_fields += other.extra_fields;
        self.nulled_values += other.nulled_values;
        self.new_keys.extend(other.new_keys);
    }
}

/// What a parser keeps from one value to the next, whatever the kind of body.
struct State {
    unfit: UnfitValues,
    /// For each column.
    times: Vec<TimeReader>,
    has_lookalikes: bool,
    unknown: Unknown,
    losses: Losses,
    /// For each column, and after those for each field of the structs being read.
    given: Vec<Given>,
    /// Room for a JSON key and a JSON string without their escapes.
    key: String,
    unescaped: String,
    /// Room for decoded base64.
    decoded: Vec<u8>,
}

/// What an event has for one column or struct field.
#[derive(Clone, PartialEq)]
enum Given {
    No,
    Yes,
    /// A member of a JSON object, which is converted after all have been chosen.
    Member(choice::Member),
}

impl Parser {
    /// Checks `rows` against `schema`. `rows.columns` plays no part: give it to [`Schema::parse`].
    /// `zone` is the sink's, which `rows.zone` overrides.
    pub fn new(rows: &Rows, schema: &Schema, zone: &TimeZone) -> Result<Self, SetupError> {
        rows.validate()
            .map_err(|invalid| SetupError(invalid.message))?;
        let mapping = Mapping::new(rows, schema)?;
        let fields: Option<Fields> = match rows.from {
            RowSource::Json => None,
            RowSource::Csv | RowSource::Delimited | RowSource::Regex => {
                Some(Fields::new(rows, schema, &mapping.is_mapped)?)
            }
        };
        let state = State {
            unfit: rows.unfit,
            times: mapping.time_readers(rows, schema, zone)?,
            has_lookalikes: names::has_lookalikes(schema.columns()),
            unknown: Unknown::new(rows, schema),
            losses: Losses::default(),
            given: Vec::new(),
            key: String::new(),
            unescaped: String::new(),
            decoded: Vec::new(),
        };
        Ok(Self {
            schema: schema.clone(),
            fields,
            one_pass: OnePass::new(schema.columns().len()),
            mapping,
            state,
            pace: Pace::default(),
            ahead: None,
            settings: Box::new((rows.clone(), zone.clone())),
        })
    }

    /// Asks for no [new column](Self::new_columns) that would give the schema more than
    /// `max_columns`, and for none named like one of the `partition_columns`. A key for one of those
    /// is counted or goes to `rest`, and is never rejected.
    pub fn limit_new_columns<'a>(
        &mut self,
        max_columns: usize,
        partition_columns: impl IntoIterator<Item = &'a str>,
    ) {
        self.state.unknown.max_columns = max_columns;
        self.state.unknown.partition_columns = partition_columns
            .into_iter()
            .map(str::to_lowercase)
            .collect();
    }

    /// Whether `event` is a blank line or a header line. Such a line is counted, and is neither a
    /// row nor a dead letter, so a sink asks this before anything else.
    #[inline]
    pub fn skips_event(&mut self, event: Event<'_>) -> bool {
        self.skips_body(event.body(), Some(event))
    }

    /// Like [`skips_event`](Self::skips_event), for a body with no headers.
    pub fn skips(&mut self, body: &[u8]) -> bool {
        self.skips_body(body, None)
    }

    #[inline]
    fn skips_body(&mut self, body: &[u8], event: Option<Event<'_>>) -> bool {
        let body: &[u8] = without_byte_order_mark(body);
        let skips: bool = match &mut self.fields {
            Some(fields) => fields.skips(body, event),
            None => body.iter().all(u8::is_ascii_whitespace),
        };
        self.state.losses.skipped_lines += u64::from(skips);
        skips
    }

    /// Replaces what `row` holds with the values in `event`. After an error it holds nothing.
    #[inline]
    pub fn parse_event(&mut self, event: Event<'_>, row: &mut Row) -> Result<(), Unfit> {
        if self.ahead.is_some() && self.take_ahead(event, row).is_some() {
            return Ok(());
        }
        let began: Option<Instant> = self.pace.begin();
        let parsed: Result<(), Unfit> = self.parse_or_undo(event.body(), Some(event), row);
        if let Some(began) = began {
            self.pace.note(began, event.body().len());
        }
        parsed
    }

    /// Like [`parse_event`](Self::parse_event), for a body with no headers.
    pub fn parse(&mut self, body: &[u8], row: &mut Row) -> Result<(), Unfit> {
        self.parse_or_undo(body, None, row)
    }

    /// The columns for lack of which the last event was refused, under `unknown-keys = "add"`. A
    /// parser for a schema that has them will get further.
    pub fn new_columns(&self) -> &[Column] {
        &self.state.unknown.new_columns
    }

    fn parse_or_undo(
        &mut self,
        body: &[u8],
        event: Option<Event<'_>>,
        row: &mut Row,
    ) -> Result<(), Unfit> {
        let losses: &Losses = &self.state.losses;
        let counts = (
            losses.unknown_keys,
            losses.extra_fields,
            losses.nulled_values,
        );
        let keys: usize = losses.new_keys.len();
        let parsed: Result<(), Unfit> = self.read(without_byte_order_mark(body), event, row);
        let State {
            losses, unknown, ..
        } = &mut self.state;
        let unfit: Unfit = match (parsed, unknown.new_columns.first()) {
            (Ok(()), None) => return Ok(()),
            (Ok(()), Some(Column { name, kind, .. })) => {
                Unfit::body(format_args!("needs the new column `{name}` {kind}"))
            }
            // An event that is a dead letter anyway must not change the table.
            (Err(unfit), _) => {
                unknown.new_columns.clear();
                unfit
            }
        };
        row.clear();
        (
            losses.unknown_keys,
            losses.extra_fields,
            losses.nulled_values,
        ) = counts;
        for key in losses.new_keys.drain(keys..) {
            unknown.named_keys.remove(&key);
        }
        Err(unfit)
    }

    #[inline]
    fn read(&mut self, body: &[u8], event: Option<Event<'_>>, row: &mut Row) -> Result<(), Unfit> {
        let (columns, state): (&[Column], &mut State) = (self.schema.columns(), &mut self.state);
        row.clear();
        state.given.clear();
        state.unknown.begin_body();
        match &mut self.fields {
            Some(fields) => fields.parse(body, event, columns, row, state)?,
            None => json::parse(body, columns, &self.mapping, &mut self.one_pass, row, state)?,
        }
        for (column, name) in &self.mapping.headers {
            if let Some(text) = event.and_then(|event| event.header(name)) {
                state.given[*column] = Given::Yes;
                state.fill(row, columns, *column, text.as_bytes())?;
            }
        }
        Ok(())
    }

    /// Whether the last event had a key, a field or a header for the column at this position, even
    /// a NULL one.
    pub fn was_given(&self, column: usize) -> bool {
        (self.state.given.get(column)).is_some_and(|given| *given != Given::No)
    }

    /// Lets [`Losses::new_keys`] name again the keys that it has named before.
    pub fn forget_keys(&mut self) {
        self.state.unknown.named_keys.clear();
    }

    /// What was left out since the last call.
    #[inline]
    pub fn take_losses(&mut self) -> Losses {
        std::mem::take(&mut self.state.losses)
    }
}

fn without_byte_order_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

impl State {
    /// Converts a field or a header, and puts it in its column of `row`, which is NULL so far.
    fn fill(
        &mut self,
        row: &mut Row,
        columns: &[Column],
        column: usize,
        text: &[u8],
    ) -> Result<(), Unfit> {
        let Column { name, kind, .. } = &columns[column];
        match scalar::from_bytes(kind, text, &self.times[column], &mut self.decoded) {
            Ok(value) => row.set(column, value),
            Err(error) => self.handle_bad_value(name, kind, text, error)?,
        }
        Ok(())
    }

    /// Deals with a `value` that `kind` cannot hold. On `Ok` the caller puts NULL in its place.
    fn handle_bad_value(
        &mut self,
        column: &str,
        kind: &Type,
        value: &[u8],
        error: ScalarError,
    ) -> Result<(), Unfit> {
        match self.unfit {
            UnfitValues::Reject => Err(Unfit::value(column, value, error.explain(kind))),
            UnfitValues::Null => {
                self.losses.nulled_values += 1;
                Ok(())
            }
        }
    }
}
