//! Which columns a new table gets, and which a table gains. It does no I/O.

use flumewasm_event::{Classify, Error, Event, Result, Scope};
use flumewasm_iceberg_format::metadata::{NewTable, Properties, TableMetadata};
use flumewasm_iceberg_format::{PartitionBy, schema};
use flumewasm_rows::settings::{RowSource, Rows, UnknownKeys};
use flumewasm_rows::{Column, Parser, Row, Schema, Type};
use serde_json::Value as Json;

use crate::definition::{MAX_COLUMNS, RowMaker, zone};
use crate::settings::{Create, IcebergSink};

/// Iceberg's own defaults suit a table with a few commits a day. With one in each minute from each
/// agent, they would keep every old metadata file, and tens of thousands of snapshots in each.
const PROPERTIES: [(&str, &str); 4] = [
    ("write.metadata.delete-after-commit.enabled", "true"),
    ("history.expire.max-snapshot-age-ms", "86400000"),
    ("history.expire.min-snapshots-to-keep", "100"),
    ("write.parquet.compression-codec", "zstd"),
];

/// What the settings say of a new table's columns, before any event has come.
struct Plan<'a> {
    settings: &'a IcebergSink,
    create: &'a Create,
    partition_by: Vec<PartitionBy>,
    columns: Vec<Column>,
    /// How many of the columns every table gets. Among many tables, one gets the others only if its
    /// first event has them.
    certain: usize,
}

impl<'a> Plan<'a> {
    fn new(settings: &'a IcebergSink, create: &'a Create) -> anyhow::Result<Self> {
        let rows = &settings.rows;
        let declared = rows.columns.as_deref().map(Schema::parse_iceberg);
        let mut plan = Self {
            settings,
            create,
            partition_by: create.partition_fields()?,
            columns: (declared.transpose()?).map_or_else(Vec::new, |it| it.columns().into()),
            certain: 0,
        };
        let timed = plan
            .partition_by
            .iter()
            .filter(|it| it.transform.is_of_time());
        let timed = timed.map(|it| it.column.clone());
        for name in Vec::from_iter(timed.chain(settings.time_column().map(str::to_owned))) {
            plan.imply(&name, Type::Instant);
        }
        for (name, origin) in &rows.map {
            match origin.strip_prefix("header:").map(str::trim) {
                Some("timestamp") => plan.imply(name, Type::Instant),
                Some("offset" | "partition") => plan.imply(name, Type::BigInt),
                Some(_) => plan.imply(name, Type::String),
                None => {}
            }
        }
        rows.rest.iter().for_each(|it| plan.imply(it, Type::String));
        plan.certain = plan.columns.len();
        for name in rows.times.keys().chain(rows.map.keys()) {
            plan.imply(name, Type::String);
        }
        if settings.only_table().is_some() {
            plan.certain = plan.columns.len();
        }
        Ok(plan)
    }

    /// Adds a column that a setting names, unless there is one. A name with a dot is a struct's.
    fn imply(&mut self, name: &str, kind: Type) {
        let name = name.to_lowercase();
        if !name.contains('.') && !self.columns.iter().any(|column| column.name == name) {
            let column = Column::new(name, kind);
            self.columns.push(retyped(&self.settings.rows, &column));
        }
    }

    /// Adds the columns that `event` asks for. Returns false for a line that is skipped.
    fn learn(&mut self, event: Event<'_>) -> Result<bool> {
        let schema = Schema::new(self.columns.clone()).map_err(Error::settings)?;
        let mut rows = self.settings.rows.narrowed_to(&schema);
        if rows.columns.is_none() && rows.from == RowSource::Json {
            rows.unknown_keys = UnknownKeys::Add;
        }
        let zone = zone(self.settings).map_err(Error::settings)?;
        let mut parser = Parser::new(&rows, &schema, &zone).map_err(Error::settings)?;
        let names = Vec::from_iter(self.partition_by.iter().filter_map(PartitionBy::own_name));
        parser.limit_new_columns(MAX_COLUMNS, names.iter().map(String::as_str));
        if parser.skips_event(event) {
            return Ok(false);
        }
        let parsed = parser.parse_event(event, &mut Row::default());
        if parser.new_columns().is_empty() {
            parsed.permanent(Scope::Event)?;
        }
        let numbered = std::mem::take(&mut self.columns).into_iter().enumerate();
        let kept = numbered.filter(|&(index, _)| index < self.certain || parser.was_given(index));
        self.columns = kept.map(|(_, column)| column).collect();
        self.columns.extend_from_slice(parser.new_columns());
        Ok(true)
    }

    fn into_table(mut self) -> anyhow::Result<NewTable> {
        for field in self.partition_by.clone() {
            self.imply(&field.column, Type::String);
        }
        let mut json = schema::empty();
        schema::add_columns(&mut json, &self.columns, 0);
        let mut properties = Properties::from(PROPERTIES.map(|(k, v)| (k.into(), v.into())));
        properties.extend(self.create.properties.clone());
        Ok(NewTable {
            spec: PartitionBy::spec(&self.partition_by, &schema::read(&json)?)?,
            schema: json,
            properties,
            location: None,
        })
    }
}

/// A column that `times` names holds times, whatever its first value looks like.
fn retyped(rows: &Rows, column: &Column) -> Column {
    let mut formats = rows.times.iter();
    let kind = match formats.find(|(name, _)| name.eq_ignore_ascii_case(&column.name)) {
        Some((_, format)) if format == "epoch-days" => Type::Date,
        Some(_) => Type::Instant,
        None => column.kind.clone(),
    };
    Column::new(&column.name, kind)
}

/// A table as it would be once it is made.
pub fn imagine(table: &NewTable) -> TableMetadata {
    TableMetadata::new(table, "", "", 0)
}

/// Fails if no event could make a table with these settings.
pub fn check(settings: &IcebergSink, create: &Create) -> Result<(), String> {
    let mut plan = Plan::new(settings, create).map_err(|why| why.to_string())?;
    let rows = &settings.rows;
    // A slip in a name would otherwise put every row of every new table into the NULL partition.
    if let Some(declared) = rows
        .columns
        .as_deref()
        .and_then(|it| Schema::parse_iceberg(it).ok())
        && rows.unknown_keys != UnknownKeys::Add
    {
        for PartitionBy { column, .. } in &plan.partition_by {
            let name = column.split_once('.').map_or(&**column, |(outer, _)| outer);
            let mut named = rows.map.keys().chain(rows.times.keys());
            if declared.position(name).is_none() && !named.any(|it| it.eq_ignore_ascii_case(name)) {
                return Err(format!(
                    "`partition-by` names `{name}`, which is not in `rows.columns`"
                ));
            }
        }
    }
    if plan.columns.is_empty() {
        plan.imply("any", Type::String);
    }
    let table = plan.into_table().map_err(|why| why.to_string())?;
    RowMaker::new(settings, "", &imagine(&table)).map(drop)
}

/// The table that `event` would make, or `None` for a line that is skipped. An event that would be
/// a dead letter makes none.
pub fn draft(
    settings: &IcebergSink,
    create: &Create,
    event: Event<'_>,
) -> Result<Option<NewTable>> {
    let mut plan = Plan::new(settings, create).map_err(Error::settings)?;
    if !plan.learn(event)? {
        return Ok(None);
    }
    let unusable = |why| Error::permanent(Scope::Event, format!("it cannot begin a table: {why}"));
    let table = plan.into_table().map_err(|why| unusable(why.to_string()))?;
    let mut maker = RowMaker::new(settings, "", &imagine(&table)).map_err(unusable)?;
    let mut row = Row::default();
    maker.fill(&mut row, event)?;
    maker.check(&row).map(|()| Some(table))
}

/// A table's schema with more columns, and its highest field id then.
pub fn widened(rows: &Rows, metadata: &TableMetadata, added: &[Column]) -> (Json, i32) {
    let added = Vec::from_iter(added.iter().map(|column| retyped(rows, column)));
    let mut json = metadata.current_schema().clone();
    let last_id = schema::add_columns(&mut json, &added, metadata.last_column_id);
    (json, last_id)
}

/// How an existing table differs from what `rows.columns` would have made. It may have more columns.
pub fn differences(rows: &Rows, table: &Schema) -> Vec<String> {
    // Some of Hive's types, such as `smallint`, become wider ones in a table.
    let as_created = |columns: &str| {
        let mut json = schema::empty();
        schema::add_columns(&mut json, Schema::parse_iceberg(columns).ok()?.columns(), 0);
        schema::read(&json).ok()
    };
    let Some(declared) = rows.columns.as_deref().and_then(as_created) else {
        return Vec::new();
    };
    let kind = |column: &Column| {
        let constraint = if column.is_required { " not null" } else { "" };
        format!("{}{constraint}", column.kind).to_lowercase()
    };
    let differs = |declared: &Column| {
        let name = &declared.name;
        let Some(position) = table.position(name) else {
            return Some(format!("it has no column `{name}`"));
        };
        let (actual, declared) = (kind(&table.columns()[position]), kind(declared));
        (actual != declared).then(|| format!("`{name}` is `{actual}` instead of `{declared}`"))
    };
    declared.columns().iter().filter_map(differs).collect()
}
