//! Bodies that are a sequence of fields: between delimiters, or in an expression's groups.

use std::fmt::Display;

use flumewasm_config::model::table::{RowSource, Rows, UnnamedColumns};
use memchr::memmem::Finder;

use super::{State, scalar};
use crate::{Column, Row, Schema, SetupError, Unfit, Value};

pub(super) struct Fields {
    splitter: Splitter,
    /// The column for each field; `None` skips the field.
    targets: Vec<Option<usize>>,
    /// The columns that are given an empty field.
    blanks: Vec<usize>,
    null_text: Option<String>,
}

enum Splitter {
    Literal(Box<Finder<'static>>),
    Between(fancy_regex::Regex),
    /// Runs in linear time and allocates nothing.
    Groups(regex::Regex, regex::CaptureLocations),
    /// For look-around and back-references.
    FancyGroups(fancy_regex::Regex),
}

impl Fields {
    pub fn new(rows: &Rows, schema: &Schema) -> Result<Self, SetupError> {
        let splitter = Splitter::new(rows)?;
        let columns: &[Column] = schema.columns();
        let mut targets: Vec<Option<usize>> = Vec::new();
        for name in rows.fields.iter().map(|name| name.trim()) {
            let target = (!name.is_empty()).then(|| schema.require(name)).transpose();
            let target = target.map_err(|error| SetupError(format!("in `fields`: {error}")))?;
            if target.is_some() && targets.contains(&target) {
                return Err(SetupError(format!("`fields` names `{name}` twice")));
            }
            targets.push(target);
        }
        if targets.is_empty() {
            let count: usize = splitter.groups().unwrap_or(usize::MAX).min(columns.len());
            targets.extend((0..count).map(Some));
        }
        if let Some(groups) = splitter.groups().filter(|&groups| groups != targets.len()) {
            return Err(SetupError(format!(
                "`pattern` has {groups} groups for {} fields; list a column, or \"\", for each \
                 group in `fields`, or write (?:…) for a group that is no field",
                targets.len()
            )));
        }
        if targets.iter().all(Option::is_none) {
            return Err(SetupError(
                "no field fills a column; check `fields` and `pattern`".into(),
            ));
        }
        let mut filled = targets.iter().flatten().map(|&target| &columns[target]);
        if let Some(Column { name, kind }) = filled.find(|column| column.kind.is_nested()) {
            return Err(SetupError(format!(
                "column `{name}` is {kind}, which only JSON can fill; use from = \"json\", or \
                 list the other columns in `fields`"
            )));
        }
        let blank = |column: &usize| {
            rows.unnamed_columns == UnnamedColumns::Empty && !targets.contains(&Some(*column))
        };
        let null_text = || rows.null_text.clone().unwrap_or_else(|| r"\N".into());
        Ok(Self {
            splitter,
            blanks: (0..columns.len()).filter(blank).collect(),
            targets,
            null_text: (rows.from == RowSource::Delimited).then(null_text),
        })
    }

    pub fn parse(
        &mut self,
        body: &[u8],
        columns: &[Column],
        row: &mut Row,
        state: &mut State,
    ) -> Result<(), Unfit> {
        let body: &[u8] = body.strip_suffix(b"\n").unwrap_or(body);
        let body: &[u8] = body.strip_suffix(b"\r").unwrap_or(body);
        row.resize(columns.len());
        for &column in &self.blanks {
            fill(row, columns, column, b"", state)?;
        }
        let null: Option<&[u8]> = self.null_text.as_deref().map(str::as_bytes);
        let mut targets = self.targets.iter();
        self.splitter.split(body, |field| {
            match (targets.next(), field) {
                (Some(&Some(column)), Some(text)) if field != null => {
                    fill(row, columns, column, text, state)?;
                }
                (None, Some([_, ..])) => state.losses.extra_fields += 1,
                _ => {}
            }
            Ok(())
        })
    }
}

fn fill(
    row: &mut Row,
    columns: &[Column],
    column: usize,
    text: &[u8],
    state: &mut State,
) -> Result<(), Unfit> {
    let Column { name, kind } = &columns[column];
    match scalar::from_bytes(kind, text, &mut state.decoded) {
        Ok(Value::Null) => {}
        Ok(value) => {
            row.push(value);
            row.move_last_to(column);
        }
        Err(fault) => state.excuse(name, kind, text, fault)?,
    }
    Ok(())
}

impl Splitter {
    fn new(rows: &Rows) -> Result<Self, SetupError> {
        let Some(pattern) = &rows.pattern else {
            let delimiter: &str = rows.delimiter.as_deref().unwrap_or(",");
            return Ok(Self::Literal(Box::new(Finder::new(delimiter).into_owned())));
        };
        let compile = |pattern: &str| {
            fancy_regex::Regex::new(pattern).map_err(|error| {
                SetupError(format!("`pattern` is not a valid expression: {error}"))
            })
        };
        let alone: fancy_regex::Regex = compile(pattern)?;
        if rows.from == RowSource::Delimited {
            return match alone.is_match("") {
                Ok(false) => Ok(Self::Between(alone)),
                _ => Err(SetupError(
                    "`pattern` matches empty text, so it would split between any two characters; \
                     put a backslash before `|`, `*` or `?`, or use `delimiter`"
                        .into(),
                )),
            };
        }
        let whole: String = format!(r"(?s)\A(?:{pattern})\z");
        Ok(match regex::Regex::new(&whole) {
            Ok(regex) => Self::Groups(regex.clone(), regex.capture_locations()),
            Err(_) => Self::FancyGroups(compile(&whole)?),
        })
    }

    fn groups(&self) -> Option<usize> {
        match self {
            Self::Literal(_) | Self::Between(_) => None,
            Self::Groups(regex, _) => Some(regex.captures_len() - 1),
            Self::FancyGroups(regex) => Some(regex.captures_len() - 1),
        }
    }

    /// Calls `each` for every field, with `None` for a group that took no part in the match.
    fn split(
        &mut self,
        body: &[u8],
        mut each: impl FnMut(Option<&[u8]>) -> Result<(), Unfit>,
    ) -> Result<(), Unfit> {
        let text = || str::from_utf8(body).map_err(|_| Unfit::body("is not valid UTF-8"));
        let unmatched = || Unfit::body("does not match `pattern` from start to end");
        match self {
            Self::Literal(finder) => {
                let mut rest: &[u8] = body;
                while let Some(end) = finder.find(rest) {
                    each(Some(&rest[..end]))?;
                    rest = &rest[end + finder.needle().len()..];
                }
                each(Some(rest))
            }
            Self::Between(regex) => {
                let mut start: usize = 0;
                for delimiter in regex.find_iter(text()?) {
                    let delimiter = delimiter.map_err(too_hard)?;
                    each(body.get(start..delimiter.start()))?;
                    start = delimiter.end();
                }
                each(body.get(start..))
            }
            Self::Groups(regex, places) => {
                regex.captures_read(places, text()?).ok_or_else(unmatched)?;
                let field = |group: usize| places.get(group).map(|(start, end)| &body[start..end]);
                (1..places.len()).map(field).try_for_each(each)
            }
            Self::FancyGroups(regex) => {
                let groups = regex
                    .captures(text()?)
                    .map_err(too_hard)?
                    .ok_or_else(unmatched)?;
                let mut fields = groups.iter().skip(1);
                fields.try_for_each(|group| each(group.map(|group| group.as_str().as_bytes())))
            }
        }
    }
}

fn too_hard(error: impl Display) -> Unfit {
    Unfit::body(format_args!(
        "takes `pattern` too many steps to match: {error}"
    ))
}
