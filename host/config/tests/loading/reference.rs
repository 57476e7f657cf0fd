//! The reference in `docs/configuration.md`, which is written from the JSON Schema.

use std::fmt::Write;
use std::fs;

use serde_json::Value;

use crate::{root, toml, warnings};

const MARKER: &str =
    "<!-- Generated from the types: UPDATE_DOCS=1 cargo test -p flumewasm-config reference -->\n";

struct Reference<'a> {
    root: &'a Value,
    text: String,
    /// The tables that keys have linked to, in the order of their first mention.
    linked: Vec<&'a str>,
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn description(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or_default();
    text.replace('\n', " ").replace('|', "\\|")
}

/// `FileGroup` becomes `File group`.
fn title(name: &str) -> String {
    let acronyms = ["OAuth2", "SASL", "TLS"];
    if let Some(acronym) = acronyms.iter().find(|it| it.eq_ignore_ascii_case(name)) {
        return acronym.to_string();
    }
    let spaced = |c: char| {
        if c.is_uppercase() {
            format!(" {}", c.to_lowercase())
        } else {
            c.into()
        }
    };
    name[..1].to_owned() + &name[1..].chars().map(spaced).collect::<String>()
}

impl<'a> Reference<'a> {
    fn write(root: &'a Value) -> String {
        let mut reference = Self {
            root,
            text: "\n## Top level\n".into(),
            linked: Vec::new(),
        };
        reference.keys(root);
        let mut next = 0;
        while let Some(&name) = reference.linked.get(next) {
            reference.table(name);
            next += 1;
        }
        reference.text
    }

    fn table(&mut self, name: &str) {
        let schema = &self.root["$defs"][name];
        write!(
            self.text,
            "\n## {}\n\n{}\n",
            title(name),
            description(schema)
        )
        .unwrap();
        self.keys(schema);
        let (tagged, keyed): (Vec<_>, Vec<_>) = items(&schema["oneOf"])
            .iter()
            .partition(|v| v["properties"]["type"].is_object());
        let mut listed = Vec::new();
        for variant in tagged {
            let word = variant["properties"]["type"]["const"].as_str().unwrap();
            write!(
                self.text,
                "\n### {} `{word}`\n\n{}\n",
                title(name),
                description(variant)
            )
            .unwrap();
            // A second name for a type does not repeat its keys.
            let mut keys = variant["properties"].clone();
            keys["type"].take();
            if !listed.contains(&keys) {
                self.keys(variant);
                listed.push(keys);
            }
        }
        if !keyed.is_empty() {
            self.text += "\nIt has one of these keys.\n\n| Key | Meaning |\n|---|---|\n";
        }
        for variant in keyed {
            let key = variant["required"][0].as_str().unwrap();
            writeln!(self.text, "| `{key}` | {} |", description(variant)).unwrap();
        }
    }

    fn keys(&mut self, table: &'a Value) {
        let keys = table["properties"].as_object().into_iter().flatten();
        let mut header = "\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n";
        for (key, schema) in keys.filter(|(_, schema)| schema["const"].is_null()) {
            let default = match &schema["default"] {
                _ if items(&table["required"]).iter().any(|name| name == key) => "required".into(),
                _ if description(schema).contains("Required.") => "required".into(),
                plain @ (Value::Bool(_) | Value::Number(_) | Value::String(_)) => {
                    format!("`{plain}`")
                }
                _ => String::new(),
            };
            let (value, choices) = self.value(schema);
            let meaning = description(schema).replace(" Required.", "") + &choices;
            let header = std::mem::take(&mut header);
            writeln!(
                self.text,
                "{header}| `{key}` | {value} | {default} | {meaning} |"
            )
            .unwrap();
        }
    }

    /// What a key takes, and the meaning of each choice if it takes a word.
    fn value(&mut self, schema: &'a Value) -> (String, String) {
        let plain = |text: &str| (text.to_owned(), String::new());
        if let [only] = items(&schema["anyOf"]) {
            return self.value(only);
        }
        if let Some(name) = schema["$ref"]
            .as_str()
            .and_then(|path| path.strip_prefix("#/$defs/"))
        {
            let target = &self.root["$defs"][name];
            return match (name, items(&target["oneOf"])) {
                ("Size", _) => plain("size"),
                ("Span", _) => plain("time"),
                ("Secret", _) => plain("secret"),
                (_, words @ [first, ..]) if first["type"] == "string" => {
                    let choice =
                        |word: &Value| format!("<br>`{}`: {}", word["const"], description(word));
                    ("word".into(), words.iter().map(choice).collect())
                }
                _ => {
                    if !self.linked.contains(&name) {
                        self.linked.push(name);
                    }
                    let title = title(name).to_lowercase();
                    plain(&format!("[{title}](#{})", title.replace(' ', "-")))
                }
            };
        }
        let mut several = |of: &str, item: &'a Value| {
            let (item, choices) = self.value(item);
            (format!("{of} of {item}"), choices)
        };
        let kind = items(&schema["type"]).first().unwrap_or(&schema["type"]);
        match kind.as_str() {
            Some("array") => several("list", &schema["items"]),
            Some("object") => several("table", &schema["additionalProperties"]),
            Some("string") => plain("text"),
            Some("integer") => plain("number"),
            Some("boolean") => plain("flag"),
            _ => panic!("the reference has no word for {schema}"),
        }
    }
}

#[test]
fn the_reference_lists_every_key_as_the_types_declare_it() {
    let path = root().join("docs/configuration.md");
    let page = fs::read_to_string(&path).unwrap();
    let (introduction, _) = page.split_once(MARKER).unwrap();
    let expected = [
        introduction,
        MARKER,
        &Reference::write(&flumewasm_config::schema()),
    ]
    .concat();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    let is_current = fs::read_to_string(&path).unwrap() == expected;
    assert!(
        is_current,
        "docs/configuration.md is stale: run this test with UPDATE_DOCS=1"
    );
    assert!(
        !expected.contains("|  |\n"),
        "a key in docs/configuration.md has no doc comment"
    );
}

#[test]
fn the_example_in_the_reference_loads() {
    let page = fs::read_to_string(root().join("docs/configuration.md")).unwrap();
    let example = page
        .split("```")
        .find_map(|block| block.strip_prefix("toml\n"))
        .unwrap();
    assert_eq!(warnings(&toml(example).unwrap()), [""; 0]);
}
