//! A table's columns.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use crate::types::{Dialect, MAX_FIXED_BYTES, MAX_TYPE_DEPTH};
use crate::{Column, SetupError, Type};

/// The columns that a table's files hold, so not Hive's partition keys. Names differ from each
/// other, and Hive's are in lower case. Cloning is cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    columns: Arc<[Column]>,
    bloom_filters: Arc<[usize]>,
}

impl Schema {
    /// Takes columns as a catalog gives them, unless no file could hold them. A table that is yet
    /// to be made has none, and its parser can only ask for new ones.
    pub fn new(columns: Vec<Column>) -> Result<Self, SetupError> {
        if let Some(name) = repeated_name(&columns) {
            return Err(SetupError(format!("column `{name}` is named twice")));
        }
        for Column { name, kind, .. } in &columns {
            validate(kind, 0).map_err(|why| SetupError(format!("column `{name}`: {why}")))?;
        }
        Ok(Self {
            columns: columns.into(),
            bloom_filters: Arc::default(),
        })
    }

    /// Reads `id bigint, name string`.
    pub fn parse(text: &str) -> Result<Self, SetupError> {
        Self::parse_in(text, Dialect::Hive)
    }

    /// Like [`parse`](Self::parse), but also reads Iceberg's types, and `not null` after a type.
    pub fn parse_iceberg(text: &str) -> Result<Self, SetupError> {
        Self::parse_in(text, Dialect::Iceberg)
    }

    fn parse_in(text: &str, dialect: Dialect) -> Result<Self, SetupError> {
        let columns = Column::parse_list(text, dialect);
        Self::new(columns.map_err(|error| SetupError(format!("cannot read the columns: {error}")))?)
    }

    /// Takes each column's name and type as a metastore gives them.
    pub fn from_types<'a>(
        types: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, SetupError> {
        let mut columns: Vec<Column> = Vec::new();
        for (name, kind) in types {
            let name: String = name.to_lowercase();
            let kind = kind.parse::<Type>();
            let kind: Type =
                kind.map_err(|error| SetupError(format!("column `{name}`: {error}")))?;
            columns.push(Column::new(name, kind));
        }
        if columns.is_empty() {
            return Err(SetupError::new("the table has no columns"));
        }
        Self::new(columns)
    }

    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The same columns, of which an ORC file has Bloom filters for those with these names. It refuses
    /// any but integers, `string` and `varchar`, since readers hash the others in differing ways.
    pub fn with_bloom_filters<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, SetupError> {
        let position = |name: &str| {
            let position: usize = self.require(name)?;
            match &self.columns[position].kind {
                Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => Ok(position),
                Type::String | Type::Varchar(_) => Ok(position),
                kind => Err(SetupError(format!(
                    "column `{name}` is {kind}, and only integers, string and varchar get Bloom \
                     filters"
                ))),
            }
        };
        Ok(Self {
            columns: self.columns.clone(),
            bloom_filters: names.into_iter().map(position).collect::<Result<_, _>>()?,
        })
    }

    /// The positions of the columns that have Bloom filters.
    pub fn bloom_filters(&self) -> &[usize] {
        &self.bloom_filters
    }

    /// Where the column of this name is, or else the first that differs in letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        let names = || self.columns.iter().map(|column| &column.name);
        let lower: String = name.to_lowercase();
        (names().position(|it| it == name))
            .or_else(|| names().position(|it| it.to_lowercase() == lower))
    }

    /// The column or struct field with this id, and its path for [`Row::at`](crate::Row::at).
    /// What lies within an array or a map is not found.
    pub fn find(&self, id: i32) -> Option<(Vec<usize>, &Column)> {
        find(&self.columns, id)
    }

    /// The positions of a table's bucket columns, for [`bucket`](crate::bucket()). Refuses types
    /// that Hive hashes by their form inside Java.
    pub fn bucket_columns(&self, names: &[String]) -> Result<Vec<usize>, SetupError> {
        let position = |name: &String| {
            let position: usize = self.require(name)?;
            let kind: &Type = &self.columns[position].kind;
            if kind.is_nested()
                || matches!(
                    kind,
                    Type::Timestamp | Type::Instant | Type::Decimal { .. } | Type::Binary
                )
            {
                return Err(SetupError(format!(
                    "the table is bucketed by `{name}`, and buckets by {kind} are not supported; \
                     bucket it by a column of text, integers, floats, booleans or dates"
                )));
            }
            Ok(position)
        };
        names.iter().map(position).collect()
    }

    pub(crate) fn require(&self, name: &str) -> Result<usize, SetupError> {
        self.position(name).ok_or_else(|| {
            let names: Vec<&str> = self.columns.iter().map(|column| &*column.name).collect();
            SetupError(format!(
                "there is no column `{name}`; the columns are {}",
                names.join(", ")
            ))
        })
    }
}

fn find(fields: &[Column], id: i32) -> Option<(Vec<usize>, &Column)> {
    fields.iter().enumerate().find_map(|(position, field)| {
        let (mut path, found) = match &field.kind {
            _ if field.id == Some(id) => (Vec::new(), field),
            Type::Struct(fields) => find(fields, id)?,
            _ => return None,
        };
        path.insert(0, position);
        Some((path, found))
    })
}

fn repeated_name(fields: &[Column]) -> Option<&str> {
    let mut seen: HashSet<&str> = HashSet::new();
    let mut names = fields.iter().map(|field| field.name.as_str());
    names.find(|name| !seen.insert(name))
}

/// Says why no file can hold a type that lies within `depth` others.
fn validate(kind: &Type, depth: usize) -> Result<(), String> {
    if kind.is_nested() && depth == MAX_TYPE_DEPTH {
        return Err(format!("types nest more than {MAX_TYPE_DEPTH} deep"));
    }
    let is_valid: bool = match kind {
        &Type::Decimal { precision, scale } => (1..=38).contains(&precision) && scale <= precision,
        Type::Fixed(length) => (1..=MAX_FIXED_BYTES).contains(length),
        Type::Struct(fields) => !fields.is_empty() && repeated_name(fields).is_none(),
        _ => true,
    };
    if !is_valid {
        return Err(format!("no file can hold a {:.100}", kind.to_string()));
    }
    kind.children().try_for_each(|it| validate(it, depth + 1))
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Column { name, kind, .. }) in self.columns.iter().enumerate() {
            write!(f, "{}{name} {kind}", if index > 0 { ", " } else { "" })?;
        }
        Ok(())
    }
}
