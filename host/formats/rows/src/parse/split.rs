//! Cuts a body into fields: between delimiters, or by an expression's groups.

use std::fmt::Display;

use flumewasm_json::utf8;
use memchr::memmem::Finder;

use super::csv::Csv;
use super::scalar::NOT_UTF8;
use crate::settings::{RowSource, Rows};
use crate::{SetupError, Unfit};

pub(super) enum Splitter {
    Literal(Box<Finder<'static>>),
    Between(fancy_regex::Regex),
    Csv(Box<Csv>),
    /// Runs in linear time and allocates nothing.
    Groups(regex::Regex, regex::CaptureLocations),
    /// For look-around and back-references.
    FancyGroups(fancy_regex::Regex),
}

impl Splitter {
    pub fn new(rows: &Rows) -> Result<Self, SetupError> {
        let Some(pattern) = &rows.pattern else {
            let delimiter: &str = rows.delimiter.as_deref().unwrap_or(",");
            return Ok(match rows.from {
                RowSource::Csv => Self::Csv(Box::new(Csv::new())),
                _ => Self::Literal(Box::new(Finder::new(delimiter).into_owned())),
            });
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

    pub fn groups(&self) -> Option<usize> {
        match self {
            Self::Literal(_) | Self::Between(_) | Self::Csv(_) => None,
            Self::Groups(regex, _) => Some(regex.captures_len() - 1),
            Self::FancyGroups(regex) => Some(regex.captures_len() - 1),
        }
    }

    pub fn group_names(&self) -> Vec<Option<&str>> {
        match self {
            Self::Literal(_) | Self::Between(_) | Self::Csv(_) => Vec::new(),
            Self::Groups(regex, _) => regex.capture_names().skip(1).collect(),
            Self::FancyGroups(regex) => regex.capture_names().skip(1).collect(),
        }
    }

    /// Calls `each` with every field and whether it was quoted. A group that took no part in the
    /// match is `None`.
    pub fn split(
        &mut self,
        body: &[u8],
        mut each: impl FnMut(Option<&[u8]>, bool),
    ) -> Result<(), Unfit> {
        let text = || utf8(body).ok_or_else(|| Unfit::body(NOT_UTF8));
        let unmatched = || Unfit::body("does not match `pattern` from start to end");
        match self {
            Self::Literal(finder) => {
                let mut rest: &[u8] = body;
                while let Some(end) = finder.find(rest) {
                    each(Some(&rest[..end]), false);
                    rest = &rest[end + finder.needle().len()..];
                }
                each(Some(rest), false);
            }
            Self::Between(regex) => {
                let mut start: usize = 0;
                for delimiter in regex.find_iter(text()?) {
                    let delimiter = delimiter.map_err(too_hard)?;
                    each(body.get(start..delimiter.start()), false);
                    start = delimiter.end();
                }
                each(body.get(start..), false);
            }
            Self::Csv(csv) => {
                csv.split(body)?;
                for (field, quoted) in csv.fields() {
                    each(Some(field), quoted);
                }
            }
            Self::Groups(regex, locations) => {
                regex
                    .captures_read(locations, text()?)
                    .ok_or_else(unmatched)?;
                for group in 1..locations.len() {
                    each(
                        locations.get(group).map(|(start, end)| &body[start..end]),
                        false,
                    );
                }
            }
            Self::FancyGroups(regex) => {
                let groups = regex.captures(text()?).map_err(too_hard)?;
                for group in groups.ok_or_else(unmatched)?.iter().skip(1) {
                    each(group.map(|group| group.as_str().as_bytes()), false);
                }
            }
        }
        Ok(())
    }
}

fn too_hard(error: impl Display) -> Unfit {
    Unfit::body(format_args!(
        "takes `pattern` too many steps to match: {error}"
    ))
}
