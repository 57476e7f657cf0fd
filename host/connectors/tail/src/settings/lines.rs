//! How `taildir`, `spooldir` and `exec` turn bytes into events.

use flumewasm_settings::{AtKey, Checked, Size, Span, check_count, file_charset, require};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The settings that those sources share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct LineSettings {
    /// What the lines hold.
    pub format: LineFormat,
    /// For `csv`: the character between two fields. Default: a comma, semicolon, tab, `|` or `\u0001`.
    pub delimiter: Option<String>,
    /// What ends a line.
    pub line_end: LineEnd,
    /// The input's character set, which is converted to UTF-8. A byte-order mark overrides it.
    /// Default: bytes pass unchanged.
    pub charset: Option<String>,
    /// What becomes of a line that is not valid in `charset`.
    pub decode_errors: DecodeErrors,
    /// Joins several lines into one event.
    pub multiline: Option<Multiline>,
    /// The most events in a batch. Default: as many as fit in 512 KiB.
    pub batch_size: Option<usize>,
}

impl LineSettings {
    pub(super) fn validate(&self) -> Checked {
        if let Some(multiline) = &self.multiline {
            regex::bytes::Regex::new(&multiline.start).at_key("multiline.start")?;
            require(
                (Size(1)..=Size::mebibytes(256)).contains(&multiline.max_size),
                "multiline.max-size",
                "must be between 1 byte and 256MiB",
            )?;
        }
        let charset = self.charset.as_deref().map(file_charset).transpose();
        let charset = charset.at_key("charset")?;
        if self.format == LineFormat::Container {
            require(
                self.line_end == LineEnd::Lf,
                "line-end",
                "a container's log ends its records with line feeds; remove this setting",
            )?;
            require(
                charset.is_none_or(|charset| charset.is_ascii_compatible()),
                "charset",
                "a container's log is never UTF-16; remove this setting",
            )?;
        }
        let is_csv = self.format == LineFormat::Csv;
        require(
            !is_csv || self.multiline.is_none(),
            "multiline",
            "does not apply with format = \"csv\", where quotes join lines; remove it",
        )?;
        if let Some(delimiter) = &self.delimiter {
            require(
                is_csv,
                "delimiter",
                "applies only with format = \"csv\"; remove it",
            )?;
            require(
                delimiter.len() == 1 && !delimiter.contains(['"', '\r', '\n']),
                "delimiter",
                "must be one ASCII character, and no quote or line break",
            )?;
        }
        check_count("batch-size", self.batch_size)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LineFormat {
    /// Each line is an event's body.
    #[default]
    Lines,
    /// Each line is a record of containerd, CRI-O or Docker's `json-file` driver. Events are the
    /// whole lines that the container printed, with the headers `stream`, `time` and `timestamp`.
    Container,
    /// Each record of RFC 4180 is an event's body, with any line breaks that it has within quotes.
    /// The header `csv-header` holds the line that names the file's fields.
    Csv,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LineEnd {
    /// A line feed, with or without a carriage return before it.
    #[default]
    Lf,
    /// A carriage return.
    Cr,
    /// A line feed, a carriage return, or the two together.
    Any,
    /// A zero character.
    Nul,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DecodeErrors {
    /// The line becomes a dead letter, with its bytes as they were.
    #[default]
    Reject,
    /// Each bad sequence becomes U+FFFD.
    Replace,
    /// Each bad sequence is left out.
    Ignore,
}

/// Makes one event of a line and those that continue it, such as a stack trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Multiline {
    /// A regular expression found in the first line of each event, such as `^\d{4}-`.
    pub start: String,
    /// An event ends before the line that would take it past this size.
    #[serde(default = "default_joined_size")]
    pub max_size: Size,
    /// An event ends once no line has been added for this long.
    #[serde(default = "default_join_timeout")]
    pub timeout: Span,
}

fn default_joined_size() -> Size {
    Size::mebibytes(1)
}

fn default_join_timeout() -> Span {
    Span::seconds(2)
}
