//! Rows from event bodies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How an event's body becomes a table row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rows {
    /// What a body holds.
    pub from: RowSource,
    /// Column names and Hive types, as in `"id bigint, tags array<string>"`. Needed only where no
    /// metastore gives them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<String>,
    /// For `delimited`: the text between two fields, taken literally. The default is a comma.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// For `regex`: an expression that must match the whole body, with a group for each field.
    /// For `delimited`: an expression that matches between two fields, in place of `delimiter`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// For `delimited` and `regex`: the column that each field fills, with `""` for a field to
    /// skip. By default the fields fill the columns in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// What the columns that `fields` leaves out are given.
    #[serde(default)]
    pub unnamed_columns: UnnamedColumns,
    /// For `delimited`: the field that means NULL. The default is `\N`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub null_text: Option<String>,
    /// What happens to a value that its column cannot hold, such as `abc` for an `int`.
    #[serde(default)]
    pub unfit: UnfitValues,
}

/// What an event's body holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RowSource {
    /// One JSON object, whose keys are column names in any letter case.
    Json,
    /// Fields with a delimiter between them, and no quoting.
    Delimited,
    /// Text from which a regular expression's groups pick the fields.
    Regex,
}

/// What a column is given when no field fills it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UnnamedColumns {
    /// NULL.
    #[default]
    Null,
    /// An empty field, as in Flume: empty text in text and binary columns, NULL in the others.
    Empty,
}

/// What happens to a value that its column cannot hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UnfitValues {
    /// The event becomes a dead letter that names the column and the value.
    #[default]
    Reject,
    /// The value becomes NULL, as in Hive, and is counted.
    Null,
}

impl Rows {
    /// Rows from `from`, with every other setting at its default.
    pub fn new(from: RowSource) -> Self {
        Self {
            from,
            columns: None,
            delimiter: None,
            pattern: None,
            fields: Vec::new(),
            unnamed_columns: UnnamedColumns::default(),
            null_text: None,
            unfit: UnfitValues::default(),
        }
    }

    /// Checks that the keys suit each other. The key in an error is relative to `rows`.
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        let delimited = self.from == RowSource::Delimited;
        let json = self.from == RowSource::Json;
        let only_delimited = "applies only with from = \"delimited\"; remove it";
        let not_json = "does not apply with from = \"json\", where keys name columns; remove it";
        let faults = [
            (
                "delimiter",
                !delimited && self.delimiter.is_some(),
                only_delimited,
            ),
            (
                "null-text",
                !delimited && self.null_text.is_some(),
                only_delimited,
            ),
            ("pattern", json && self.pattern.is_some(), not_json),
            ("fields", json && !self.fields.is_empty(), not_json),
            (
                "unnamed-columns",
                json && self.unnamed_columns != UnnamedColumns::Null,
                not_json,
            ),
            (
                "pattern",
                self.from == RowSource::Regex && self.pattern.is_none(),
                "is needed with from = \"regex\": an expression with a group for each field",
            ),
            (
                "pattern",
                self.delimiter.is_some() && self.pattern.is_some(),
                "takes the place of `delimiter`; keep one of the two",
            ),
            (
                "delimiter",
                self.delimiter.as_deref() == Some(""),
                "is empty; give the text between two fields, such as \"\\t\"",
            ),
        ];
        match faults.into_iter().find(|&(_, found, _)| found) {
            Some((key, _, fault)) => Err((key, format!("`{key}` {fault}"))),
            None => Ok(()),
        }
    }
}
