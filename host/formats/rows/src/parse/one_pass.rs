//! Chooses the members of a row's own object, and converts the plain values, in one pass.
//!
//! It decides nothing itself. A value that has an escape, needs care or does not fit is only noted,
//! to be converted with the others. A body that is malformed, or has two keys for one column, is
//! left to the [`Chooser`], with nothing counted.

use std::ops::Range;

use flumewasm_json::{scan, unquote};

use super::choice::{Chooser, Member, place};
use super::digits::ShortNumber;
use super::key_order::{Key, KeyOrder, Meaning, START};
use super::syntax::bare;
use super::time::TimeReader;
use super::{Given, scalar};
use crate::{Column, Row, Type, Unfit, Value};

pub(super) struct OnePass {
    order: KeyOrder,
    /// The members of this body that are to be passed on once it has proved well formed.
    passed_on: Vec<PassedOn>,
}

struct PassedOn {
    key: Range<usize>,
    value: Range<usize>,
    has_column: bool,
}

impl OnePass {
    pub fn new(columns: usize) -> Self {
        Self {
            order: KeyOrder::new(columns),
            passed_on: Vec::new(),
        }
    }

    /// Does what [`Chooser::choose`] does, but puts the plain values in `row` at once. That is
    /// empty before, and has a value for each column after.
    #[inline]
    pub fn choose<'a>(
        &mut self,
        chooser: &mut Chooser<'a, '_>,
        object: &'a str,
        columns: &[Column],
        row: &mut Row,
    ) -> Result<(), Unfit> {
        row.begin_with_text(columns.len(), object);
        if self.read(chooser, object, columns, row).is_none() {
            row.begin_with_text(columns.len(), "");
            let given = chooser.state.given.iter_mut();
            for (given, _) in given.zip(&chooser.mapping.is_mapped).filter(|it| !it.1) {
                *given = Given::No;
            }
            return chooser.choose(object, columns);
        }
        if self.passed_on.is_empty() {
            return Ok(());
        }
        let mut scratch: String = std::mem::take(&mut chooser.state.key);
        let passed = self.passed_on.drain(..).try_for_each(|member| {
            let key: &str = &object[member.key];
            let name: &str = unquote(key, &mut scratch).unwrap_or_else(|| bare(key));
            chooser.pass_on((key, name, &object[member.value]), member.has_column)
        });
        chooser.state.key = scratch;
        passed
    }

    #[inline]
    fn read(
        &mut self,
        chooser: &mut Chooser<'_, '_>,
        object: &str,
        columns: &[Column],
        row: &mut Row,
    ) -> Option<()> {
        let json: &[u8] = object.as_bytes();
        let (mut before, mut at): (usize, usize) = (START, 0);
        self.passed_on.clear();
        loop {
            before = match self.order.foresee(before, &json[at..]) {
                Some(key) => key,
                None if before != START && &json[scan::blanks(json, at)..] == b"}" => {
                    return Some(());
                }
                None => self.learn(before, &object[at..], chooser, columns)?,
            };
            let key: &Key = self.order.key(before);
            let quoted = |lead: usize| lead + key.quoted.start..lead + key.quoted.end;
            let (lead, start): (usize, usize) = (at, at + key.lead_len());
            at = match key.meaning.column {
                Some((column, _)) if !matches!(chooser.state.given[column], Given::No) => {
                    return None;
                }
                Some((column, likeness)) => {
                    let (kind, state) = (&columns[column].kind, &mut *chooser.state);
                    if let Some(end) = put_plain(object, start, (column, kind), row, &state.times) {
                        state.given[column] = Given::Yes;
                        end
                    } else {
                        let value: Range<usize> = value_at(json, start)?;
                        let [key, text] = [quoted(lead), value.clone()]
                            .map(|range| place(chooser.body, &object[range]));
                        state.given[column] = Given::Member(Member::new(key, text, likeness));
                        value.end
                    }
                }
                None => value_at(json, start)?.end,
            };
            if key.meaning.is_passed_on {
                self.passed_on.push(PassedOn {
                    key: quoted(lead),
                    value: scan::blanks(json, start)..at,
                    has_column: key.meaning.column.is_some(),
                });
            }
            if &json[at..] == b"}" {
                return Some(());
            }
        }
    }

    /// Reads the lead that `rest` begins with, which was not foreseen.
    #[inline(never)]
    fn learn(
        &mut self,
        before: usize,
        rest: &str,
        chooser: &Chooser<'_, '_>,
        columns: &[Column],
    ) -> Option<usize> {
        let json: &[u8] = rest.as_bytes();
        let after = |mark: u8, at: usize| {
            let at: usize = scan::blanks(json, at);
            (json.get(at) == Some(&mark)).then(|| scan::blanks(json, at + 1))
        };
        let start: usize = after(if before == START { b'{' } else { b',' }, 0)?;
        let quoted: Range<usize> = start..scan::string(json, start)?;
        let (key, lead): (&str, &[u8]) = (&rest[quoted.clone()], &json[..after(b':', quoted.end)?]);
        self.order.learn(before, lead, quoted, || {
            let mut scratch = String::new();
            let name: &str = unquote(key, &mut scratch).unwrap_or_else(|| bare(key));
            let column = chooser.field_of(name, columns, 0).ok()?;
            let is_passed_on = column.is_none() || chooser.mapping.inside.below(name).is_some();
            Some(Meaning {
                column,
                is_passed_on,
            })
        })
    }
}

/// The value after any blanks.
#[inline]
fn value_at(json: &[u8], at: usize) -> Option<Range<usize>> {
    let start: usize = scan::blanks(json, at);
    Some(start..scan::value(json, start)?)
}

/// Puts the value at `at` in its column if it is plain, and gives the place after it.
#[inline(always)]
fn put_plain(
    object: &str,
    at: usize,
    (column, kind): (usize, &Type),
    row: &mut Row,
    times: &[TimeReader],
) -> Option<usize> {
    let json: &[u8] = object.as_bytes();
    let plain_text = || {
        let end: usize = scan::plain_text(json, at + 1);
        (json.get(end) == Some(&b'"')).then_some(at + 1..end)
    };
    match (kind, *json.get(at)?) {
        (Type::String, b'"') => {
            let text: Range<usize> = plain_text()?;
            row.set_string(column, text.clone());
            Some(text.end + 1)
        }
        (_, b'n') => json[at..].starts_with(b"null").then_some(at + 4),
        (Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt, _) => {
            let (number, end) = ShortNumber::read(json, at)?;
            row.set(column, scalar::narrow(kind, number.integer()?).ok()?);
            Some(end)
        }
        (Type::Double, _) => {
            let (number, end) = ShortNumber::read(json, at)?;
            row.set(column, Value::Double(number.double()?));
            Some(end)
        }
        (Type::Boolean, _) => {
            // There is no branch on the value, which the processor could not foresee.
            let (&word, rest) = json[at..].split_first_chunk::<4>()?;
            let is_true: bool = word == *b"true";
            let is_false: bool = (word == *b"fals") & (rest.first() == Some(&b'e'));
            if !std::hint::select_unpredictable(is_true, true, is_false) {
                return None;
            }
            row.set(column, Value::Boolean(is_true));
            Some(at + 4 + usize::from(is_false))
        }
        // Empty text is NULL, even in a pattern that would read it.
        (Type::Timestamp | Type::Instant, b'"') => {
            let (text, times) = (plain_text().filter(|it| !it.is_empty())?, &times[column]);
            let written: &str = &object[text.clone()];
            match kind {
                Type::Timestamp => {
                    row.set(column, Value::Timestamp(times.timestamp(written).ok()?))
                }
                _ => row.set(column, Value::Instant(times.instant(written).ok()?)),
            }
            Some(text.end + 1)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{Parser, Row, Schema, TimeZone};

    const COLUMNS: &str = "id bigint, n tinyint, user_name string, at timestamp, price double, \
        paid boolean, d decimal(9,2), s struct<a:int>, größe int, m string, extras string";

    const KEYS: &str = r#"id ID n user_name userName user-name at price paid d s größe m other
        \u0069d a_key_of_more_than_sixteen_bytes \ud83d"#;

    const VALUES: &str = r#"0 -0 7 -128 128 1.0 1.50 -0.0 1e2 01 1. - 9223372036854775807
        -9223372036854775808 0.1234567890123456789 true false null tru fals nul "" "a" "7" "é\n"
        "\ud83d" "2024-01-31T23:59:59.5Z" "2024-02-30" {"a":1} {"a":1,"b":2} [1] {"#;

    /// Mostly what its column takes, so that many bodies make rows.
    fn body(random: &mut fastrand::Rng) -> String {
        let usual = [
            ("id", "12345678901"),
            ("n", "-7"),
            ("userName", r#""a name that is longer than one vector""#),
            ("at", r#""2024-01-31 10:00:00""#),
            ("price", "19.99"),
            ("s", r#"{"a":1}"#),
            ("other", r#"{"a":2,"b":3}"#),
            ("paid", "true"),
        ];
        let [keys, values] = [KEYS, VALUES].map(|it| Vec::from_iter(it.split_whitespace()));
        let mut body = String::from("{");
        for (key, value) in usual {
            if random.u8(..8) == 0 {
                continue;
            }
            let mut seldom = |usual, others: &[&'static str]| match random.u8(..30) {
                0 => *random.choice(others).unwrap(),
                _ => usual,
            };
            let mark = seldom(if body == "{" { "" } else { "," }, &[" , ", ",\n", "", "{"]);
            let (key, colon) = (seldom(key, &keys), seldom(":", &[": ", ":  ", " :", ""]));
            let value: &str = seldom(value, &values);
            body += &format!("{mark}\"{key}\"{colon}{}", seldom(value, &values));
        }
        body + ["}", "}", "}", "}", "}", " }", ",}", "}}", ""][random.usize(..9)]
    }

    #[test]
    fn rows_refusals_and_losses_are_those_of_reading_in_two_steps() {
        let schema = Schema::parse(COLUMNS).unwrap();
        let settings = [
            json!({}),
            json!({"unfit": "null", "rest": "extras"}),
            json!({"unknown-keys": "add"}),
            json!({"unknown-keys": "reject", "map": {"m": "other"}}),
            json!({"map": {"m": "other.a", "d": "s.a"}}),
            json!({"root": "data", "map": {"m": "$.outer"}}),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for mut settings in settings {
            settings["from"] = "json".into();
            let rows = serde_json::from_value(settings.clone()).unwrap();
            // With room for no key, no body is read in one pass. With little, keys are forgotten.
            let mut parsers = [0, 5, 1000].map(|room| {
                let mut parser = Parser::new(&rows, &schema, &TimeZone::UTC).unwrap();
                parser.one_pass.order.room = room;
                (parser, Row::default())
            });
            let mut plain_rows: usize = 0;
            for _ in 0..2500 {
                let mut body: String = body(&mut random);
                if rows.root.is_some() {
                    body = format!(r#"{{"outer":1,"data":{body}}}"#);
                }
                let [two_steps, others @ ..] = parsers.each_mut().map(|(parser, row)| {
                    let parsed = parser.parse(body.as_bytes(), row).map(|()| {
                        Vec::from_iter((0..schema.columns().len()).map(|it| parser.was_given(it)))
                    });
                    let new_columns = parser.new_columns().to_vec();
                    (
                        parsed,
                        format!("{row:?}"),
                        parser.take_losses(),
                        new_columns,
                    )
                });
                assert!(
                    others.iter().all(|it| *it == two_steps),
                    "{body} with {settings}"
                );
                let id = &parsers[2].0.state.given.first();
                plain_rows += usize::from(two_steps.0.is_ok() && *id == Some(&super::Given::Yes));
            }
            assert!(plain_rows > 50, "{plain_rows} with {settings}");
        }
    }
}
