//! The types of Hive and of Iceberg, and how they are written.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

/// How deep arrays, maps and structs may lie within each other.
pub(crate) const MAX_TYPE_DEPTH: usize = 32;

/// The longest `fixed`, in bytes.
pub(crate) const MAX_FIXED_BYTES: u32 = 1 << 24;

/// A column's type. It is read and shown as Hive spells it: `map<string,decimal(10,2)>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    /// Text of at most this many characters.
    Varchar(u16),
    /// Text that is padded with spaces to this many characters.
    Char(u8),
    Binary,
    Date,
    Timestamp,
    /// Hive's `timestamp with local time zone`: a moment, which each reader shows in its own zone.
    Instant,
    /// A time of day. Only Iceberg has this type and the next two.
    Time,
    Uuid,
    /// Exactly this many bytes.
    Fixed(u32),
    Array(Box<Column>),
    Map(Box<Column>, Box<Column>),
    Struct(Vec<Column>),
}

/// A column of a table, a field of a struct, an array's element, or a map's key or value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Type,
    /// The number by which Iceberg knows it, whatever its name becomes.
    pub id: Option<i32>,
    /// Whether it is never NULL.
    pub is_required: bool,
}

/// Whose types some text may name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Hive,
    /// Hive's, and also Iceberg's own and `not null`.
    Iceberg,
}

/// Why some text is not a type or a list of columns.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TypeError(String);

impl Type {
    pub fn array(element: Self) -> Self {
        Self::Array(Box::new(Column::new("element", element)))
    }

    pub fn map(key: Self, value: Self) -> Self {
        let key = Column {
            is_required: true,
            ..Column::new("key", key)
        };
        Self::Map(Box::new(key), Box::new(Column::new("value", value)))
    }

    /// Whether this is an array, a map or a struct.
    #[inline]
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Varchar(_) | Self::Char(_))
    }

    /// Whether this type, or any within it, is a wanted one.
    pub fn holds(&self, is_wanted: &impl Fn(&Self) -> bool) -> bool {
        is_wanted(self) || self.children().any(|child| child.holds(is_wanted))
    }

    pub(crate) fn has_times(&self) -> bool {
        self.holds(&|kind| {
            matches!(
                kind,
                Self::Date | Self::Time | Self::Timestamp | Self::Instant
            )
        })
    }

    /// What lies directly within this type, in the order of its values.
    pub fn fields(&self) -> impl Iterator<Item = &Column> + Clone {
        let (first, second, fields): (Option<&Column>, Option<&Column>, &[Column]) = match self {
            Self::Array(element) => (Some(element), None, &[]),
            Self::Map(key, value) => (Some(key), Some(value), &[]),
            Self::Struct(fields) => (None, None, fields),
            _ => (None, None, &[]),
        };
        first.into_iter().chain(second).chain(fields)
    }

    /// The types of the [`fields`](Self::fields).
    pub fn children(&self) -> impl Iterator<Item = &Type> + Clone {
        self.fields().map(|field| &field.kind)
    }

    /// How many columns a file has for this type: one, and one for each type within it.
    pub fn column_count(&self) -> usize {
        1 + self.children().map(Self::column_count).sum::<usize>()
    }
}

impl Column {
    /// A column that may be NULL and has no id.
    pub fn new(name: impl Into<String>, kind: Type) -> Self {
        Self {
            name: name.into(),
            kind,
            id: None,
            is_required: false,
        }
    }

    /// Reads `id bigint, name string`. Names come out in lower case, as Hive keeps them.
    pub(crate) fn parse_list(text: &str, dialect: Dialect) -> Result<Vec<Self>, TypeError> {
        let mut scanner = Scanner {
            rest: text,
            dialect,
        };
        let columns: Vec<Self> = scanner.columns(0)?;
        scanner.end("a comma")?;
        Ok(columns)
    }
}

impl FromStr for Type {
    type Err = TypeError;

    fn from_str(text: &str) -> Result<Self, TypeError> {
        let mut scanner = Scanner {
            rest: text,
            dialect: Dialect::Hive,
        };
        let kind: Self = scanner.kind(0)?;
        scanner.end("the end of the type")?;
        Ok(kind)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::TinyInt => f.write_str("tinyint"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Int => f.write_str("int"),
            Self::BigInt => f.write_str("bigint"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::String => f.write_str("string"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Binary => f.write_str("binary"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Instant => f.write_str("timestamp with local time zone"),
            Self::Time => f.write_str("time"),
            Self::Uuid => f.write_str("uuid"),
            Self::Fixed(length) => write!(f, "fixed({length})"),
            Self::Array(element) => write!(f, "array<{}>", element.kind),
            Self::Map(key, value) => write!(f, "map<{},{}>", key.kind, value.kind),
            Self::Struct(fields) => {
                f.write_str("struct<")?;
                for (index, Column { name, kind, .. }) in fields.iter().enumerate() {
                    write!(f, "{}{name}:{kind}", if index > 0 { "," } else { "" })?;
                }
                f.write_str(">")
            }
        }
    }
}

struct Scanner<'a> {
    rest: &'a str,
    dialect: Dialect,
}

impl<'a> Scanner<'a> {
    fn expected(&self, what: &str) -> TypeError {
        match self.rest.trim_start() {
            "" => TypeError(format!("expected {what} at the end")),
            rest => TypeError(format!("expected {what} at `{rest:.30}`")),
        }
    }

    fn end(&self, otherwise: &str) -> Result<(), TypeError> {
        match self.rest.trim() {
            "" => Ok(()),
            _ => Err(self.expected(otherwise)),
        }
    }

    fn take(&mut self, mark: char) -> bool {
        let after: Option<&str> = self.rest.trim_start().strip_prefix(mark);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn require(&mut self, mark: char) -> Result<(), TypeError> {
        if !self.take(mark) {
            return Err(self.expected(&format!("`{mark}`")));
        }
        Ok(())
    }

    fn word(&mut self, what: &str) -> Result<&'a str, TypeError> {
        let rest: &str = self.rest.trim_start();
        let end = rest.find(|c: char| c.is_whitespace() || ",:<>()`".contains(c));
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        if word.is_empty() {
            return Err(self.expected(what));
        }
        self.rest = after;
        Ok(word)
    }

    /// Takes all of `words`, or nothing.
    fn take_words(&mut self, words: &[&str]) -> bool {
        let before: &str = self.rest;
        let mut take = |word: &str| {
            self.word(word)
                .is_ok_and(|it| it.eq_ignore_ascii_case(word))
        };
        let found: bool = words.iter().all(|word| take(word));
        if !found {
            self.rest = before;
        }
        found
    }

    fn name(&mut self) -> Result<String, TypeError> {
        if !self.take('`') {
            return Ok(self.word("a name")?.to_lowercase());
        }
        let quoted = self
            .rest
            .split_once('`')
            .filter(|(name, _)| !name.is_empty());
        let (name, after) = quoted.ok_or_else(|| self.expected("a name and its closing quote"))?;
        self.rest = after;
        Ok(name.to_lowercase())
    }

    fn number<N>(&mut self, what: &str, lowest: N, highest: N) -> Result<N, TypeError>
    where
        N: FromStr + PartialOrd + fmt::Display,
    {
        let word: &str = self.word(what)?;
        match word.parse::<N>() {
            Ok(number) if lowest <= number && number <= highest => Ok(number),
            _ => Err(TypeError(format!(
                "{what} must be from {lowest} to {highest}, not {word}"
            ))),
        }
    }

    fn length<N>(&mut self, highest: N) -> Result<N, TypeError>
    where
        N: FromStr + PartialOrd + fmt::Display + From<u8>,
    {
        if !self.take('(') {
            return Err(self.expected("a length such as `(20)`"));
        }
        let length: N = self.number("the length", N::from(1), highest)?;
        self.require(')')?;
        Ok(length)
    }

    fn columns(&mut self, depth: usize) -> Result<Vec<Column>, TypeError> {
        let mut columns: Vec<Column> = Vec::new();
        let mut names: HashSet<String> = HashSet::new();
        loop {
            let name: String = self.name()?;
            if !names.insert(name.clone()) {
                return Err(TypeError(format!("`{name}` is named twice")));
            }
            self.take(':');
            let kind = self.kind(depth);
            let kind: Type = kind.map_err(|error| TypeError(format!("`{name}`: {error}")))?;
            let is_required: bool =
                self.dialect == Dialect::Iceberg && self.take_words(&["not", "null"]);
            columns.push(Column {
                is_required,
                ..Column::new(name, kind)
            });
            if !self.take(',') {
                return Ok(columns);
            }
        }
    }

    fn kind(&mut self, depth: usize) -> Result<Type, TypeError> {
        let word: String = self.word("a type")?.to_ascii_lowercase();
        let is_iceberg: bool = self.dialect == Dialect::Iceberg;
        Ok(match word.as_str() {
            "boolean" => Type::Boolean,
            "tinyint" => Type::TinyInt,
            "smallint" => Type::SmallInt,
            "int" | "integer" => Type::Int,
            "bigint" => Type::BigInt,
            "float" => Type::Float,
            "double" => Type::Double,
            "decimal" | "numeric" => self.decimal()?,
            "string" => Type::String,
            "varchar" => Type::Varchar(self.length(u16::MAX)?),
            "char" => Type::Char(self.length(u8::MAX)?),
            "binary" => Type::Binary,
            "date" => Type::Date,
            "timestamp" if self.take_words(&["with", "local", "time", "zone"]) => {
                // Hive may add a session's zone, which says nothing of the values.
                if self.take('(') {
                    self.rest = self.rest.trim_start_matches(|it: char| it != ')');
                    self.require(')')?;
                }
                Type::Instant
            }
            "timestamp" => Type::Timestamp,
            "array" | "map" | "struct" => self.nested(&word, depth + 1)?,
            "long" if is_iceberg => Type::BigInt,
            "time" if is_iceberg => Type::Time,
            "timestamptz" if is_iceberg => Type::Instant,
            "uuid" if is_iceberg => Type::Uuid,
            "fixed" if is_iceberg => Type::Fixed(self.length(MAX_FIXED_BYTES)?),
            "list" if is_iceberg => self.nested("array", depth + 1)?,
            _ if is_iceberg => {
                return Err(TypeError(format!(
                    "`{word}` is not a supported type; use boolean, int, long, float, double, \
                     decimal, string, uuid, binary, fixed, date, time, timestamp, timestamptz, \
                     list, map or struct"
                )));
            }
            _ => {
                return Err(TypeError(format!(
                    "`{word}` is not a supported type; use boolean, tinyint, smallint, int, \
                     bigint, float, double, decimal, string, varchar, char, binary, date, \
                     timestamp, timestamp with local time zone, array, map or struct"
                )));
            }
        })
    }

    fn decimal(&mut self) -> Result<Type, TypeError> {
        let (mut precision, mut scale): (u8, u8) = (10, 0);
        if self.take('(') {
            precision = self.number("the precision", 1, 38)?;
            if self.take(',') {
                scale = self.number("the scale", 0, precision)?;
            }
            self.require(')')?;
        }
        Ok(Type::Decimal { precision, scale })
    }

    fn nested(&mut self, word: &str, depth: usize) -> Result<Type, TypeError> {
        if depth > MAX_TYPE_DEPTH {
            return Err(TypeError(format!(
                "types nest more than {MAX_TYPE_DEPTH} deep"
            )));
        }
        self.require('<')?;
        let kind: Type = match word {
            "array" => Type::array(self.kind(depth)?),
            "map" => {
                let key: Type = self.kind(depth)?;
                if key.is_nested() && self.dialect == Dialect::Hive {
                    return Err(TypeError(format!("a map's key cannot be {key}")));
                }
                self.require(',')?;
                Type::map(key, self.kind(depth)?)
            }
            _ => Type::Struct(self.columns(depth)?),
        };
        self.require('>')?;
        Ok(kind)
    }
}
