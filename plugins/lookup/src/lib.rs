//! Adds the row of a CSV file that an event's key names.

mod number;
mod records;
mod table;

use common::Invalid;
use encoding_rs::Encoding;
use flumewasm_sdk::json::{Field, Kind, Selection, Selector, Value};
use flumewasm_sdk::{Body, Capability, Event, Interceptor, Refusal, Settings, Verdict, host};
use table::{Ambiguous, Row, Table};

pub struct Lookup {
    selector: Selector,
    rules: Rules,
}

struct Rules {
    file: String,
    table: Table,
    key: Key,
    into: Option<Member>,
    /// Each header to set, with the index of its column.
    headers: Vec<(String, usize)>,
    missing: Missing,
    invalid: Invalid,
}

/// Where an event has its key.
enum Key {
    Field(Field),
    Header(String),
}

/// The top-level member that gets the row.
struct Member {
    name: String,
    /// It is `None` for a name that no path can spell.
    field: Option<Field>,
}

/// What becomes of an event that has no row.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Keep,
    Drop,
    Reject,
}

impl Interceptor for Lookup {
    const SETTINGS: &[(&str, &str)] = &[
        ("file", "The name under which the CSV file is granted."),
        ("key", "The JSON path of an event's key, or header:NAME."),
        ("into", "The field that gets the row's other columns."),
        ("header.*", "header.NAME is the column to copy to NAME."),
        ("missing", "keep (the default), drop or reject a miss."),
        ("invalid", "reject (the default), keep or drop non-JSON."),
        ("delimiter", "One character. Default: the first line's."),
        ("encoding", "Such as gbk. Default: UTF-8, or a BOM's."),
    ];
    const CAPABILITIES: &[Capability] = &[Capability::Stateless];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        let mut selector = Selector::default();
        let (file, key) = (settings.require("file")?, key(settings, &mut selector)?);
        let table = table(settings, file)?;
        let choices = [
            ("keep", Missing::Keep),
            ("drop", Missing::Drop),
            ("reject", Missing::Reject),
        ];
        let missing = settings.choice("missing", &choices)?;
        let rules = Rules {
            file: file.to_owned(),
            key,
            into: into(settings, &table, &mut selector)?,
            headers: headers(settings, &table)?,
            missing: missing.unwrap_or(Missing::Keep),
            invalid: Invalid::configure(settings, Invalid::Reject)?,
            table,
        };
        if rules.into.is_none() && rules.headers.is_empty() && rules.missing == Missing::Keep {
            let problem = "must be set, or else header.NAME or `missing`; no event would change";
            return Err(Refusal::new("into", problem));
        }
        Ok(Self { selector, rules })
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        if event.is_tombstone() {
            return Verdict::Keep;
        }
        let Self { selector, rules } = self;
        let reads_body = rules.into.is_some() || matches!(rules.key, Key::Field(_));
        let document = match reads_body
            .then(|| selector.select(event.body()))
            .transpose()
        {
            Ok(document) => document,
            Err(why) => return rules.invalid.verdict(&why),
        };
        if rules.into.is_some() && document.is_some_and(|it| it.root().kind() != Kind::Object) {
            return rules.invalid.verdict(&"not a JSON object");
        }
        let row = match rules.find(&event, document) {
            Ok(row) => row,
            Err(verdict) => return verdict,
        };
        for (name, column) in &rules.headers {
            if let Some(cell) = row.cells().nth(*column).filter(|cell| !cell.is_empty()) {
                event.set_header(name, cell);
            }
        }
        if let (Some(into), Some(document)) = (&rules.into, document) {
            rules.write_with_row(document, into, row, &mut event.new_body());
        }
        Verdict::Keep
    }
}

impl Rules {
    /// The event's row, or else what becomes of the event.
    fn find(&self, event: &Event, document: Option<Selection>) -> Result<&Row, Verdict> {
        let by_text = |key: Option<&str>| {
            let row = key.and_then(|key| self.table.by_text(key));
            row.ok_or_else(|| self.miss(key))
        };
        let value = match &self.key {
            Key::Header(name) => return by_text(event.header(name)),
            Key::Field(field) => document.and_then(|found| found.get(*field)),
        };
        let Some(number) = value.filter(|value| value.kind() == Kind::Number) else {
            return by_text(value.and_then(Value::text).as_deref());
        };
        match self.table.by_number(number.raw()) {
            Ok(row) => row.ok_or_else(|| self.miss(Some(number.raw()))),
            Err(Ambiguous) => Err(Verdict::reject(format!(
                "several keys of `{}` spell the number {number}; make the event's key text",
                self.file
            ))),
        }
    }

    fn miss(&self, key: Option<&str>) -> Verdict {
        host::count("missing", 1);
        let file = &self.file;
        match (self.missing, key) {
            (Missing::Keep, _) => Verdict::Keep,
            (Missing::Drop, _) => Verdict::Drop,
            (Missing::Reject, None) => Verdict::reject(format!("no key to look up in `{file}`")),
            (Missing::Reject, Some(key)) => {
                Verdict::reject(format!("`{file}` has no key \"{key:.200}\""))
            }
        }
    }

    /// Copies an object byte for byte, but for its member `into`.
    fn write_with_row(&self, object: Selection, into: &Member, row: &Row, body: &mut Body) {
        let (text, name) = (object.root().raw(), &into.name);
        let old = (into.field).map_or_else(|| object.root().get(name), |field| object.get(field));
        let rest = if let Some(old) = old {
            let start = old.raw().as_ptr().addr() - text.as_ptr().addr();
            body.push(&text[..start]);
            &text[start + old.raw().len()..]
        } else {
            let members = text[..text.len() - 1].trim_ascii_end();
            body.push(members)
                .push(if members == "{" { "" } else { "," });
            write_text(name, body).push(":");
            "}"
        };
        let mut before = "{";
        for (column, cell) in self.table.columns.iter().zip(row.cells()).skip(1) {
            write_text(column, body.push(before)).push(":");
            match cell {
                "" => body.push("null"),
                _ => write_text(cell, body),
            };
            before = ",";
        }
        body.push("}").push(rest);
    }
}

fn write_text<'a, 'b>(text: &str, body: &'a mut Body<'b>) -> &'a mut Body<'b> {
    serde_json::to_writer(&mut *body, text).expect("a body takes any bytes");
    body
}

fn key(settings: &Settings, selector: &mut Selector) -> Result<Key, Refusal> {
    match settings.require("key")?.trim().strip_prefix("header:") {
        Some("") => Err(Refusal::new("key", "needs a name after header:")),
        Some(name) => Ok(Key::Header(name.trim().to_owned())),
        None => Ok(Key::Field(selector.add(common::path(settings, "key", "")?))),
    }
}

fn table(settings: &Settings, file: &str) -> Result<Table, Refusal> {
    let delimiter = match settings.get("delimiter").map(str::as_bytes) {
        None => None,
        Some(br"\t") => Some(b'\t'),
        Some(&[byte]) if !b"\"\r\n".contains(&byte) => Some(byte),
        Some(_) => return Err(Refusal::new("delimiter", "must be one ASCII character")),
    };
    let label = settings.get("encoding").unwrap_or("utf-8");
    let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        let problem = format_args!("cannot be {label:?}: use a name such as gbk or windows-1252");
        Refusal::new("encoding", problem)
    })?;
    let refusal = |why: String| Refusal::new("file", format_args!("is {file:?}, but {why}"));
    let bytes = host::file(file).map_err(|why| refusal(why.to_string()))?;
    let text = records::decode(&bytes, encoding).map_err(refusal)?;
    Table::parse(&text, delimiter).map_err(refusal)
}

fn into(
    settings: &Settings,
    table: &Table,
    selector: &mut Selector,
) -> Result<Option<Member>, Refusal> {
    let Some(name) = settings.get("into").map(str::trim) else {
        return Ok(None);
    };
    if matches!(name, "" | "$" | "*") || name.contains(['.', '[']) {
        let problem = "must be the name of a top-level field, not a path";
        return Err(Refusal::new("into", problem));
    }
    if table.columns.len() < 2 {
        let problem = "needs a file with columns besides the key; is `delimiter` right?";
        return Err(Refusal::new("into", problem));
    }
    Ok(Some(Member {
        name: name.to_owned(),
        field: name.parse().ok().map(|path| selector.add(path)),
    }))
}

fn headers(settings: &Settings, table: &Table) -> Result<Vec<(String, usize)>, Refusal> {
    let header = |(setting, name, column): (String, &str, &str)| {
        let index = table.columns.iter().position(|own| own == column.trim());
        let index = index.ok_or_else(|| {
            let columns = table.columns.join(", ");
            Refusal::new(
                &setting,
                format_args!("cannot be {column:?}: the columns are {columns}"),
            )
        })?;
        Ok((name.to_owned(), index))
    };
    common::header_settings(settings)?
        .into_iter()
        .map(header)
        .collect()
}

flumewasm_sdk::export!(Lookup);
