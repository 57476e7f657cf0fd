//! Filters, reshapes and splits events with jq expressions.
//!
//! - Every expression sees the event as it arrived.
//! - An error in any of them makes that event a dead letter, and passes on none of its results.
//! - An expression reaches the event, the clock and the log, and nothing else.

mod allocator;
mod builtins;
mod json;
mod members;
mod program;
mod rewrite;
mod shortcut;

use std::collections::BTreeSet;

use builtins::Shared;
use common::Invalid;
use flumewasm_sdk::{Capability, Event, Interceptor, Refusal, Settings, Verdict};
use jaq_core::ValT;
use jaq_json::Val;
use json::Excerpt;
use program::{Input, Program};

/// The most events that one event may become.
const MAX_RESULTS: usize = 100_000;
/// The most that those may hold, with their headers.
const MAX_RESULT_BYTES: usize = 64 << 20;

pub struct Jq {
    select: Option<Program>,
    body: Option<Program>,
    headers: Vec<(String, Program)>,
    reading: Reading,
    /// Set if the expressions see only some members of a body.
    excerpt: Option<Excerpt>,
    invalid: Invalid,
    shared: Shared,
}

/// The `input` setting.
#[derive(Clone, Copy)]
enum Reading {
    Json,
    Text,
}

/// What the expressions made of an event.
struct Edits<'a> {
    headers: Vec<(&'a str, String)>,
    /// `None` if the body stays as it is.
    bodies: Option<Vec<String>>,
}

impl Interceptor for Jq {
    const SETTINGS: &[(&str, &str)] = &[
        ("select", "Keep only the events for which this is true."),
        ("body", "The new body; each result is an event."),
        ("header.*", "header.NAME is the value of the header NAME."),
        ("input", "json (the default), or text for one string."),
        ("zone", "The zone of local times (the agent's)."),
        (
            "invalid",
            "reject (the default), drop or keep other bodies.",
        ),
    ];
    const CAPABILITIES: &[Capability] = &[Capability::Stateless];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        let shared = Shared::new(settings.parse_or("zone", "")?);
        let compile = |setting: &str| {
            let code = settings.get(setting);
            code.map(|code| Program::compile(setting, code, &shared))
                .transpose()
        };
        let (select, body) = (compile("select")?, compile("body")?);
        let mut headers = Vec::new();
        for (setting, name, code) in common::header_settings(settings)? {
            headers.push((name.to_owned(), Program::compile(&setting, code, &shared)?));
        }
        if select.is_none() && body.is_none() && headers.is_empty() {
            let problem = "must be set, or else select or header.NAME";
            return Err(Refusal::new("body", problem));
        }
        let mut codes = settings.with_prefix("");
        if !codes.any(|(_, code)| code.contains("localtime") || code.contains("fromdate")) {
            common::refuse_unused(settings, &["zone"], "no expression deals in local times")?;
        }
        let readings = [("json", Reading::Json), ("text", Reading::Text)];
        let programs = select.iter().chain(&body);
        let programs = programs.chain(headers.iter().map(|(_, program)| program));
        let members: Option<Vec<_>> = programs.map(Program::members).collect();
        let members = members.map(|lists| BTreeSet::from_iter(lists.into_iter().flatten()));
        Ok(Self {
            excerpt: members.and_then(Excerpt::new),
            select,
            body,
            headers,
            reading: settings
                .choice("input", &readings)?
                .unwrap_or(Reading::Json),
            invalid: Invalid::configure(settings, Invalid::Reject)?,
            shared,
        })
    }

    fn intercept(&mut self, event: Event) -> Verdict {
        if event.is_tombstone() {
            return Verdict::Keep;
        }
        let input = match self.read(event.body()) {
            Ok(body) => self.input(&event, body),
            Err(why) => return self.invalid.verdict(&why),
        };
        let verdict = match self.evaluate(&event, input) {
            Ok(Some(edits)) => edits.apply(event),
            Ok(None) => Verdict::Drop,
            Err(why) => Verdict::reject(why),
        };
        if let Some(excerpt) = &mut self.excerpt {
            excerpt.clear();
        }
        verdict
    }
}

impl Jq {
    fn read(&mut self, body: &[u8]) -> Result<Val, String> {
        let value = match (self.reading, &mut self.excerpt) {
            (Reading::Json, Some(excerpt)) => excerpt.read(body),
            (Reading::Json, None) => json::read(body),
            (Reading::Text, _) => {
                let text = str::from_utf8(body).map(json::string);
                return text.map_err(|why| format!("not UTF-8 at byte {}", why.valid_up_to()));
            }
        };
        value.map_err(|why| format!("{why}; `input = \"text\"` reads a body as one string"))
    }

    fn input(&self, event: &Event, body: Val) -> Input<'_> {
        let headers = self.headers.iter().map(|(_, program)| program);
        let mut programs = self.select.iter().chain(&self.body).chain(headers);
        let headers = if programs.any(Program::reads_headers) {
            let pair = |(name, value)| (json::string(name), json::string(value));
            Val::obj(event.headers().map(pair).collect())
        } else {
            Val::Null
        };
        let shared = &self.shared;
        Input {
            body,
            headers,
            shared,
        }
    }

    /// `None` if the event is not selected.
    fn evaluate(&self, event: &Event, input: Input) -> Result<Option<Edits<'_>>, String> {
        if let Some(select) = &self.select {
            let mut results = select.run(input.clone());
            let decisive = results.find(|result| result.as_ref().map_or(true, Val::as_bool));
            if decisive.transpose()?.is_none() {
                return Ok(None);
            }
        }
        let mut headers = Vec::new();
        for (name, program) in &self.headers {
            headers.extend(header(program, input.clone())?.map(|value| (name.as_str(), value)));
        }
        let bodies = self.body.as_ref().map(|program| {
            let own = event
                .headers()
                .map(|(name, value)| name.len() + value.len());
            let set = headers.iter().map(|(name, value)| name.len() + value.len());
            bodies(program, input, own.chain(set).sum())
        });
        let bodies = bodies.transpose()?;
        Ok(Some(Edits { headers, bodies }))
    }
}

/// `None` for null, or for no result.
fn header(program: &Program, input: Input) -> Result<Option<String>, String> {
    let mut results = program.run(input);
    let first = results.next().transpose()?;
    if results.next().transpose()?.is_some() {
        return Err(program.blame("gave several results: choose one with first(…)"));
    }
    let value = first.filter(|value| *value != Val::Null);
    let text = value.map(|value| json::text(&value)).transpose();
    text.map_err(|why| program.blame(format_args!("gave {why}")))
}

fn bodies(program: &Program, input: Input, header_bytes: usize) -> Result<Vec<String>, String> {
    let (mut bodies, mut bytes) = (Vec::new(), 0);
    for result in program.run(input) {
        let body = match result? {
            // This is nearly always a missing field, and the event would be lost with it.
            Val::Null => return Err(program.blame("gave null: add `// empty` to drop such events")),
            value => json::text(&value).map_err(|why| program.blame(format_args!("gave {why}")))?,
        };
        bytes += header_bytes + body.len();
        if bodies.len() == MAX_RESULTS || bytes > MAX_RESULT_BYTES {
            let mebibytes = MAX_RESULT_BYTES >> 20;
            let problem = format_args!("gave more than {MAX_RESULTS} results or {mebibytes} MiB");
            return Err(program.blame(problem));
        }
        bodies.push(body);
    }
    Ok(bodies)
}

impl Edits<'_> {
    fn apply(&self, mut event: Event) -> Verdict {
        let headers = self.headers.iter();
        let headers = headers.map(|(name, value)| (*name, value.as_str()));
        match self.bodies.as_deref() {
            None => {}
            Some([]) => return Verdict::Drop,
            Some([first, further @ ..]) => {
                event.set_body(first);
                for body in further {
                    common::emit_with(&mut event, headers.clone(), body);
                }
            }
        }
        for (name, value) in headers {
            event.set_header(name, value);
        }
        Verdict::Keep
    }
}

flumewasm_sdk::export!(Jq);
