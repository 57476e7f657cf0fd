//! Between JSON text and jaq's values.
//!
//! jaq's own reader and writer speak a superset of JSON, and the reader has no limit on depth.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Write;

use bytes::Bytes;
use flumewasm_sdk::json::{self, Field, Kind, MAX_DEPTH, Selector, Value};
use jaq_json::{Map, Num, Rc, Val};

/// Longer integers stay text until they are calculated with, since reading takes quadratic time.
const MAX_INTEGER_DIGITS: usize = 1000;
/// Room for a usual event, so that little is moved as it grows.
const USUAL_MEMBERS: usize = 8;
const USUAL_BYTES: usize = 256;
const NOT_UTF8: &str = "a string that is not UTF-8";

/// Reads an object or an array.
pub fn read(body: &[u8]) -> Result<Val, json::Error> {
    json::parse(body).map(|root| Converter::new(body).convert(root))
}

/// Reads one value of any type.
pub fn read_any(text: &[u8]) -> Option<Val> {
    let Val::Arr(items) = read(&[b"[", text, b"]"].concat()).ok()? else {
        return None;
    };
    items.first().filter(|_| items.len() == 1).cloned()
}

/// Reads bodies as [`read`] does, but gives every object the same few members. One that the body
/// lacks is null, which an expression that only looks it up cannot tell apart.
pub struct Excerpt {
    selector: Selector,
    fields: Vec<Field>,
    /// It has a member for each field, and is filled again for each event.
    object: Rc<Map>,
}

impl Excerpt {
    /// `None` if a name cannot be spelt as a path.
    pub fn new(names: BTreeSet<&String>) -> Option<Self> {
        let (mut selector, mut fields, mut object) = (Selector::default(), vec![], Map::default());
        for name in names {
            let path = (!name.contains('"')).then(|| format!("[\"{name}\"]"))?;
            fields.push(selector.add(path.parse().ok()?));
            object.insert(string(name), Val::Null);
        }
        Some(Self {
            selector,
            fields,
            object: object.into(),
        })
    }

    pub fn read(&mut self, body: &[u8]) -> Result<Val, json::Error> {
        let (found, converter) = (self.selector.select(body)?, Converter::new(body));
        if found.root().kind() != Kind::Object {
            return Ok(converter.convert(found.root()));
        }
        let members = Rc::make_mut(&mut self.object).values_mut();
        for (member, field) in members.zip(&self.fields) {
            *member = (found.get(*field)).map_or(Val::Null, |value| converter.convert(value));
        }
        Ok(Val::Obj(self.object.clone()))
    }

    /// Frees the last event's values, which may be large.
    pub fn clear(&mut self) {
        for member in Rc::make_mut(&mut self.object).values_mut() {
            *member = Val::Null;
        }
    }
}

/// Makes jaq's values of those in one body. Their strings share one copy of it.
struct Converter<'a> {
    body: &'a [u8],
    copy: Bytes,
}

impl<'a> Converter<'a> {
    fn new(body: &'a [u8]) -> Self {
        let copy = Bytes::copy_from_slice(body);
        Self { body, copy }
    }

    fn convert(&self, value: Value) -> Val {
        match value.kind() {
            Kind::Null => Val::Null,
            Kind::Bool => Val::Bool(value.raw() == "true"),
            Kind::Number => Val::Num(number(value.raw())),
            Kind::String => self.string(value.text().unwrap_or_default()),
            Kind::Array => value.items().map(|item| self.convert(item)).collect(),
            Kind::Object => {
                // A map is slow to grow, so the members are counted first.
                let mut members = Vec::with_capacity(USUAL_MEMBERS);
                let member = |(name, value)| (self.string(name), self.convert(value));
                members.extend(value.members().map(member));
                Val::obj(members.into_iter().collect())
            }
        }
    }

    fn string(&self, text: Cow<str>) -> Val {
        match text {
            Cow::Borrowed(text) => {
                let start = text.as_ptr().addr() - self.body.as_ptr().addr();
                Val::utf8_str(self.copy.slice(start..start + text.len()))
            }
            Cow::Owned(text) => Val::utf8_str(text),
        }
    }
}

/// A number that is written again as it is spelt here.
fn number(spelling: &str) -> Num {
    let integer = match spelling.parse::<i64>() {
        Ok(_) if spelling == "-0" => None,
        Ok(integer) => Some(Num::from_integral(integer)),
        Err(_) if spelling.len() > MAX_INTEGER_DIGITS || spelling.contains('.') => None,
        Err(_) => Num::from_str_radix(spelling, 10),
    };
    integer.unwrap_or_else(|| Num::Dec(spelling.to_owned().into()))
}

pub fn string(text: &str) -> Val {
    Val::utf8_str(text.to_owned())
}

/// The result of a calculation. As in jq, a whole one is an integer: `4 / 2` is `2`, not `2.0`.
pub fn calculated(number: f64) -> Val {
    /// Up to here, `f64` has every integer.
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if number.fract() == 0.0 && number.abs() <= EXACT {
        Val::Num(Num::from_integral(number as i64))
    } else {
        Val::from(number)
    }
}

/// A string's own text, and any other value as compact JSON. An error says what JSON cannot hold.
pub fn text(value: &Val) -> Result<String, String> {
    if let Val::TStr(bytes) | Val::BStr(bytes) = value {
        return utf8(bytes).map(str::to_owned);
    }
    let mut text = Vec::with_capacity(USUAL_BYTES);
    write(&mut text, value, 0)?;
    String::from_utf8(text).map_err(|_| NOT_UTF8.to_owned())
}

fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| NOT_UTF8.to_owned())
}

fn write(out: &mut Vec<u8>, value: &Val, depth: usize) -> Result<(), String> {
    match value {
        Val::Null => out.extend_from_slice(b"null"),
        Val::Bool(true) => out.extend_from_slice(b"true"),
        Val::Bool(false) => out.extend_from_slice(b"false"),
        Val::Num(Num::Float(number)) if !number.is_finite() => {
            return Err(format!("{value}, which is not a JSON number"));
        }
        Val::Num(Num::Float(number)) => _ = write!(out, "{}", calculated(*number)),
        Val::Num(Num::Dec(spelling)) => out.extend_from_slice(spelling.as_bytes()),
        Val::Num(Num::Int(number)) => write_integer(out, *number as i64),
        // In the sandbox, every time in milliseconds is a big integer.
        Val::Num(Num::BigInt(number)) => match i64::try_from(&**number) {
            Ok(number) => write_integer(out, number),
            Err(_) => _ = write!(out, "{number}"),
        },
        Val::TStr(bytes) | Val::BStr(bytes) => write_string(out, bytes)?,
        Val::Arr(_) | Val::Obj(_) if depth == MAX_DEPTH => {
            return Err(format!("JSON that is nested more than {MAX_DEPTH} deep"));
        }
        Val::Arr(items) => {
            out.push(b'[');
            for (place, item) in items.iter().enumerate() {
                if place > 0 {
                    out.push(b',');
                }
                write(out, item, depth + 1)?;
            }
            out.push(b']');
        }
        Val::Obj(members) => {
            out.push(b'{');
            for (place, (key, member)) in members.iter().enumerate() {
                let Val::TStr(name) = key else {
                    return Err(format!("an object whose key {key} is not a string"));
                };
                if place > 0 {
                    out.push(b',');
                }
                write_string(out, name)?;
                out.push(b':');
                write(out, member, depth + 1)?;
            }
            out.push(b'}');
        }
    }
    Ok(())
}

fn write_integer(out: &mut Vec<u8>, number: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// A string that needs no escapes is checked for UTF-8 later, with the whole text.
fn write_string(out: &mut Vec<u8>, bytes: &[u8]) -> Result<(), String> {
    if bytes
        .iter()
        .any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
    {
        let mut escaped = String::with_capacity(2 * bytes.len());
        common::write_json_string(&mut escaped, utf8(bytes)?);
        out.extend_from_slice(escaped.as_bytes());
    } else {
        out.push(b'"');
        out.extend_from_slice(bytes);
        out.push(b'"');
    }
    Ok(())
}
