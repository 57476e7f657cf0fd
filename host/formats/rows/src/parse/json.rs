//! Bodies that are one JSON object.
//!
//! An object is read in two steps. First each key finds its column or struct field, since a nearer
//! spelling may come later. Then the values that were chosen are converted, in the columns' order.
//! For the row's own object, [`OnePass`] takes both steps at once wherever that comes to the same.

use std::collections::HashMap;

use flumewasm_json::unquote;

use super::choice::Chooser;
use super::mapping::Mapping;
use super::one_pass::OnePass;
use super::scalar::{self, ScalarError};
use super::syntax::{self, bare, members};
use super::{Given, State};
use crate::{Column, Row, Type, Unfit, Value};

/// The most array elements, map keys and values, and struct fields in one row.
const MAX_NESTED_VALUES: usize = 1_000_000;

pub(super) fn parse(
    body: &[u8],
    columns: &[Column],
    mapping: &Mapping,
    one_pass: &mut OnePass,
    row: &mut Row,
    state: &mut State,
) -> Result<(), Unfit> {
    let body: &str = syntax::object(body)?;
    state.given.resize_with(columns.len(), || Given::No);
    let mut chooser = Chooser::new(body, mapping, state, None);
    let root: &str = chooser.root()?;
    one_pass.choose(&mut chooser, root, columns, row)?;
    let mut builder = RowBuilder {
        body,
        columns,
        mapping,
        row,
        state,
        column: 0,
        is_cut: false,
        nested_values: 0,
    };
    builder.fill_columns()?;
    state.unknown.take_refusal()?;
    if state.given.iter().any(|it| !matches!(it, Given::No))
        || !state.unknown.new_columns.is_empty()
    {
        return Ok(());
    }
    let names: Vec<&str> = columns.iter().map(|column| &*column.name).collect();
    Err(Unfit::body(format_args!(
        "has no key that is a column; the columns are {:.200}",
        names.join(", ")
    )))
}

struct RowBuilder<'a> {
    body: &'a str,
    columns: &'a [Column],
    mapping: &'a Mapping,
    row: &'a mut Row,
    state: &'a mut State,
    /// The column whose value is being converted.
    column: usize,
    /// Whether that column holds less than its value, which `rest` must then take.
    is_cut: bool,
    nested_values: usize,
}

impl<'a> RowBuilder<'a> {
    /// The value that was chosen for `field`.
    #[inline(always)]
    fn chosen(&self, slot: usize, field: &Column) -> Result<Option<&'a str>, Unfit> {
        match &self.state.given[slot] {
            Given::Member(member) => member.value(self.body, field).map(Some),
            _ => Ok(None),
        }
    }

    /// Converts the values that were chosen, for columns that are NULL so far.
    fn fill_columns(&mut self) -> Result<(), Unfit> {
        for (index, column) in self.columns.iter().enumerate() {
            let Some(json) = self.chosen(index, column)? else {
                continue;
            };
            self.column = index;
            self.value(json, &column.kind)?;
            self.row.move_last_to(index);
            if std::mem::take(&mut self.is_cut) {
                let key: String = serde_json::Value::from(&*column.name).to_string();
                self.state.unknown.keep(&key, json);
            }
        }
        let Some(column) = self.mapping.rest else {
            return Ok(());
        };
        let rest: String = self.state.unknown.take_rest();
        if !rest.is_empty() {
            self.column = column;
            match &self.columns[column].kind {
                Type::Map(key, value) => {
                    let start: usize = self.row.values().len();
                    let mut builder = RowBuilder {
                        body: &rest,
                        row: self.row,
                        state: self.state,
                        ..*self
                    };
                    builder.map(&rest, &key.kind, &value.kind)?;
                    self.row.nest(start);
                }
                _ => self.row.push(Value::String(&rest)),
            }
            self.row.move_last_to(column);
            self.state.given[column] = Given::Yes;
        }
        self.state.unknown.give_back(rest);
        Ok(())
    }

    /// Pushes one value.
    #[inline]
    fn value(&mut self, json: &'a str, kind: &Type) -> Result<(), Unfit> {
        // This is by far the most common, and needs no conversion.
        if let Type::String = kind
            && let Some(text) = unquote(json, &mut self.state.unescaped)
        {
            self.row.push(Value::String(text));
            return Ok(());
        }
        if kind.is_nested() {
            self.nested(json, kind)
        } else {
            self.scalar(json, kind)
        }
    }

    #[inline(never)]
    fn nested(&mut self, json: &'a str, kind: &Type) -> Result<(), Unfit> {
        let start: usize = self.row.values().len();
        match (kind, json.as_bytes().first()) {
            (Type::Array(element), Some(b'[')) => members(json, |_, json| {
                self.count(1)?;
                self.value(json, &element.kind)
            })?,
            (Type::Map(key, value), Some(b'{')) => self.map(json, &key.kind, &value.kind)?,
            (Type::Map(key, value), Some(b'[')) if key.kind.is_nested() => {
                self.map(json, &key.kind, &value.kind)?;
            }
            (Type::Struct(fields), Some(b'{')) => self.fields(json, fields)?,
            _ => return self.scalar(json, kind),
        }
        self.row.nest(start);
        Ok(())
    }

    /// Pushes a value for each field of a struct.
    fn fields(&mut self, object: &'a str, fields: &[Column]) -> Result<(), Unfit> {
        self.count(fields.len())?;
        let first: usize = self.state.given.len();
        self.state.given.resize(first + fields.len(), Given::No);
        let columns: &[Column] = self.columns;
        let column: &str = &columns[self.column].name;
        let mut chooser = Chooser::new(self.body, self.mapping, self.state, Some(column));
        chooser.choose(object, fields)?;
        self.is_cut |= chooser.is_cut;
        for (slot, field) in (first..).zip(fields) {
            match self.chosen(slot, field)? {
                Some(json) => self.value(json, &field.kind)?,
                None => self.row.push(Value::Null),
            }
        }
        self.state.given.truncate(first);
        Ok(())
    }

    /// Pushes keys and values. A repeated key keeps its first place and its last value, and an
    /// entry whose key is NULL is left out, since no table format can hold one. An array has a
    /// pair for each entry, for keys that JSON cannot spell as text.
    fn map(&mut self, json: &'a str, key: &Type, value: &Type) -> Result<(), Unfit> {
        let mut positions: HashMap<String, usize> = HashMap::new();
        let has_pairs: bool = json.starts_with('[');
        members(json, |key_json, json| {
            self.count(2)?;
            let entry = if has_pairs {
                syntax::pair(json)
            } else {
                Some([key_json, json])
            };
            let Some([key_json, json]) = entry else {
                return self.bad_value(key, json, ScalarError::NoPair);
            };
            let position: usize = self.row.values().len();
            self.value(key_json, key)?;
            let identity: String = match self.row.values().get(position) {
                Value::Null => {
                    self.row.resize(position);
                    return match key_json {
                        "\"\"" => self.bad_value(key, "", ScalarError::Malformed),
                        "null" => self.bad_value(key, key_json, ScalarError::Malformed),
                        _ => Ok(()),
                    };
                }
                Value::String(text) => text.into(),
                other => format!("{other:?}"),
            };
            self.value(json, value)?;
            let first: usize = *positions.entry(identity).or_insert(position);
            if first != position {
                self.state.losses.unknown_keys += 1;
                self.row.move_last_to(first + 1);
                self.row.resize(position);
            }
            Ok(())
        })
    }

    fn scalar(&mut self, json: &str, kind: &Type) -> Result<(), Unfit> {
        let State {
            unescaped,
            decoded,
            times,
            unknown,
            ..
        } = &mut *self.state;
        let times = &times[self.column];
        let converted: Result<Value<'_>, ScalarError> = match json.as_bytes().first() {
            Some(b'n') => Ok(Value::Null),
            Some(b'"') => unquote(json, unescaped)
                .ok_or(ScalarError::HalfSurrogate)
                .and_then(|text| scalar::from_text(kind, text, times, decoded)),
            Some(b'-' | b'0'..=b'9') => scalar::from_number(kind, json, times, decoded),
            _ if kind.is_text() || *kind == Type::Boolean => {
                scalar::from_text(kind, json, times, decoded)
            }
            _ => Err(ScalarError::Malformed),
        };
        let error: ScalarError = match converted {
            Ok(Value::Decimal(_)) if unknown.would_round(kind, bare(json)) => ScalarError::Rounded,
            Ok(value) => {
                self.row.push(value);
                return Ok(());
            }
            Err(error) => error,
        };
        self.bad_value(kind, bare(json), error)?;
        self.row.push(Value::Null);
        Ok(())
    }

    fn bad_value(&mut self, kind: &Type, text: &str, error: ScalarError) -> Result<(), Unfit> {
        let column: &str = &self.columns[self.column].name;
        self.state
            .handle_bad_value(column, kind, text.as_bytes(), error)
    }

    fn count(&mut self, values: usize) -> Result<(), Unfit> {
        self.nested_values += values;
        if self.nested_values > MAX_NESTED_VALUES {
            return Err(Unfit::body(format_args!(
                "has more than {MAX_NESTED_VALUES} values in arrays, maps and structs"
            )));
        }
        Ok(())
    }
}
