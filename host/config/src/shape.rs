//! The model as data: its JSON Schema, and the same in a form that is easy to walk.
//!
//! Both are derived from the types, so a new field is checked, converted and documented with no
//! further work.

use std::sync::LazyLock;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use crate::model::Config;

/// The JSON Schema of a TOML configuration, for editors.
pub fn schema() -> Value {
    let mut schema = SchemaSettings::default()
        .with_transform(RecursiveTransform(for_toml))
        .into_generator()
        .into_root_schema_for::<Config>();
    schema.insert("title".into(), "flumewasm configuration".into());
    schema.to_value()
}

/// TOML has no null, and no table of ours takes keys that it does not list.
fn for_toml(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    if schema.get("properties").is_some() && schema.get("oneOf").is_some() {
        schema.insert("unevaluatedProperties".into(), false.into());
    }
}

/// What a value may be.
#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Flag,
    Integer {
        min: i64,
        max: i64,
    },
    Text,
    Secret,
    Size,
    Span,
    /// One of some words.
    Choice(Vec<Variant>),
    List(Box<Shape>),
    /// A table whose keys the user chooses.
    Map(Box<Shape>),
    Table(Table),
    /// The first of these that fits.
    Either(Vec<Shape>),
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub fields: Vec<Field>,
    /// If there are any, the key `type` chooses one, and with it further fields.
    pub variants: Vec<Variant>,
}

#[derive(Clone, Debug)]
pub(crate) struct Variant {
    pub word: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub shape: Shape,
    pub required: bool,
}

impl Table {
    pub const TAG: &str = "type";

    /// The fields of a table whose `type` is `word`.
    pub fn fields_of(&self, word: Option<&str>) -> impl Iterator<Item = &Field> {
        let variant = self.variants.iter().find(|v| Some(v.word.as_str()) == word);
        let own = variant.into_iter().flat_map(|variant| &variant.fields);
        own.chain(&self.fields)
    }
}

impl Shape {
    pub fn of_config() -> &'static Self {
        static CONFIG: LazyLock<Shape> = LazyLock::new(|| {
            let root = schema();
            Reader { root: &root }.shape(&root)
        });
        &CONFIG
    }
}

struct Reader<'a> {
    root: &'a Value,
}

impl Reader<'_> {
    fn shape(&self, schema: &Value) -> Shape {
        if let Some(name) = definition_name(schema) {
            return match name {
                "Size" => Shape::Size,
                "Span" => Shape::Span,
                "Secret" => Shape::Secret,
                _ => self.shape(&self.root["$defs"][name]),
            };
        }
        match (items(&schema["anyOf"]), items(&schema["oneOf"])) {
            ([only], _) => return self.shape(only),
            (choices @ [_, ..], _) => {
                return Shape::Either(choices.iter().map(|choice| self.shape(choice)).collect());
            }
            (_, words @ [first, ..]) if first["type"] == "string" => {
                return Shape::Choice(words.iter().flat_map(words_of).collect());
            }
            (_, [first, ..]) if first["properties"][Table::TAG].is_object() => {
                return self.table(schema);
            }
            // A table with one of several keys, which serde counts.
            (_, choices @ [_, ..]) => {
                let fields = choices.iter().flat_map(|choice| self.fields(choice));
                let optional = |field| Field {
                    required: false,
                    ..field
                };
                return Shape::Table(Table {
                    fields: fields.map(optional).collect(),
                    variants: Vec::new(),
                });
            }
            _ => {}
        }
        let kind = items(&schema["type"]).first().unwrap_or(&schema["type"]);
        match kind.as_str() {
            Some("boolean") => Shape::Flag,
            Some("integer") => Shape::Integer {
                min: schema["minimum"].as_i64().unwrap_or(i64::MIN),
                max: schema["maximum"]
                    .as_i64()
                    .unwrap_or(match schema["format"].as_str() {
                        Some("uint32") => u32::MAX.into(),
                        Some("int32") => i32::MAX.into(),
                        _ => i64::MAX,
                    }),
            },
            Some("array") => Shape::List(Box::new(self.shape(&schema["items"]))),
            Some("object") if schema["additionalProperties"].is_object() => {
                Shape::Map(Box::new(self.shape(&schema["additionalProperties"])))
            }
            Some("object") => self.table(schema),
            _ if schema["enum"].is_array() => Shape::Choice(words_of(schema)),
            _ => Shape::Text,
        }
    }

    fn table(&self, schema: &Value) -> Shape {
        let variants = items(&schema["oneOf"]).iter().map(|variant| Variant {
            word: text(&variant["properties"][Table::TAG]["const"]),
            fields: self.fields(variant),
        });
        Shape::Table(Table {
            fields: self.fields(schema),
            variants: variants.collect(),
        })
    }

    fn fields(&self, schema: &Value) -> Vec<Field> {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let own = properties
            .filter(|(_, property)| property["const"].is_null())
            .map(|(name, property)| Field {
                name: name.clone(),
                shape: self.shape(property),
                required: items(&schema["required"]).iter().any(|item| item == name),
            });
        let referred = definition_name(schema).map(|name| self.fields(&self.root["$defs"][name]));
        own.chain(referred.into_iter().flatten()).collect()
    }
}

fn words_of(schema: &Value) -> Vec<Variant> {
    let words = schema
        .get("const")
        .into_iter()
        .chain(items(&schema["enum"]));
    let words = words.filter(|word| word.is_string()).map(|word| Variant {
        word: text(word),
        fields: Vec::new(),
    });
    words.collect()
}

fn definition_name(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
