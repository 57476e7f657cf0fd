//! Paths, and finding several of them in the pass that validates.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::Error;
use super::batch::{self, Answer, Answers};
use super::scan::{self, Span};
use super::value::{Value, is_named, items, member};

/// Dotted names and indexes: `ts`, `items[0].id`, `[2]`.
///
/// A name that holds a dot or a bracket is quoted: `labels["app.name"]`. A leading `$.` is allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    written: String,
    first: Step,
    rest: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Step {
    Name(String),
    Index(usize),
}

impl FromStr for Path {
    type Err = &'static str;

    fn from_str(written: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "a JSON path is dotted names and indexes, such as items[0].id";
        let rooted = written.strip_prefix('$');
        let dotted = match rooted.filter(|rest| rest.starts_with(['.', '['])) {
            Some(rest) => rest.to_owned(),
            None if written.starts_with('[') => written.to_owned(),
            None => format!(".{written}"),
        };
        let (mut steps, mut rest) = (Vec::new(), dotted.as_str());
        while !rest.is_empty() {
            let (step, after) = step(rest).ok_or(FORM)?;
            steps.push(step);
            rest = after;
        }
        Ok(Self {
            written: written.to_owned(),
            first: steps.remove(0),
            rest: steps,
        })
    }
}

fn step(text: &str) -> Option<(Step, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let (name, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
        return (!name.is_empty()).then(|| (Step::Name(name.to_owned()), rest));
    }
    for (open, close) in [("[\"", "\"]"), ("['", "']")] {
        if let Some(text) = text.strip_prefix(open) {
            let (name, rest) = text.split_once(close)?;
            return Some((Step::Name(name.to_owned()), rest));
        }
    }
    let (index, rest) = text.strip_prefix('[')?.split_once(']')?;
    Some((Step::Index(index.parse().ok()?), rest))
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.written)
    }
}

impl Path {
    /// Takes the steps that remain after `taken`.
    #[inline(never)]
    pub(super) fn follow(&self, taken: usize, text: &str, from: Span) -> Option<Span> {
        let mut steps = [&self.first].into_iter().chain(&self.rest).skip(taken);
        steps.try_fold(from, |span, step| match step {
            Step::Name(name) => member(text, span, name),
            Step::Index(index) => items(text, span).nth(*index),
        })
    }
}

/// Finds a fixed set of paths in each document, while validating it.
///
/// ```
/// use flumewasm_sdk::json::Selector;
///
/// let mut selector = Selector::default();
/// let (user, ts) = (selector.add("user.name".parse()?), selector.add("ts".parse()?));
///
/// let found = selector.select(br#"{"user": {"name": "ada"}}"#)?;
/// assert_eq!(found.get(user).map(|name| name.raw()), Some(r#""ada""#));
/// assert!(found.get(ts).is_none());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Selector {
    slots: Vec<Slot>,
    /// The slots whose paths begin with a name, by its [`bucket`], so most keys take one test.
    buckets: Box<[Vec<usize>; BUCKETS]>,
    /// The paths, as the agent takes them.
    written: Vec<String>,
    answers: Answers,
}

const BUCKETS: usize = 32;

#[inline(always)]
fn bucket(length: usize, first_byte: u8) -> usize {
    (length * 7 + usize::from(first_byte)) % BUCKETS
}

#[derive(Clone, Debug)]
struct Slot {
    path: Path,
    found: Option<Span>,
}

impl Slot {
    /// Takes a member or item of the root, if the path begins there.
    #[inline(always)]
    fn offer(&mut self, text: &str, key: Option<Span>, position: usize, value: Span) {
        let begins_here = match (&self.path.first, key) {
            (Step::Name(name), Some(key)) => is_named(text, key, name),
            (Step::Index(index), None) => *index == position,
            _ => false,
        };
        if begins_here {
            self.found = Some(value);
        }
    }
}

#[inline(never)]
fn offer_to_all(slots: &mut [Slot], text: &str, key: Option<Span>, position: usize, value: Span) {
    for slot in slots {
        slot.offer(text, key, position, value);
    }
}

/// One path of a [`Selector`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(usize);

impl Selector {
    /// Adds a path to look for.
    pub fn add(&mut self, path: Path) -> Field {
        if let Step::Name(name) = &path.first {
            // In a document, the closing quote is where an empty name's first byte would be.
            let first_byte = name.bytes().next().unwrap_or(b'"');
            self.buckets[bucket(name.len(), first_byte)].push(self.slots.len());
        }
        self.written.push(path.written.clone());
        self.answers = Answers::NONE;
        self.slots.push(Slot { path, found: None });
        Field(self.slots.len() - 1)
    }

    /// Validates a document, as [`parse`](super::parse) does, and finds the paths in it.
    #[inline]
    pub fn select<'a>(&mut self, body: &'a [u8]) -> Result<Selection<'_, 'a>, Error> {
        let (text, root, answered) = match self.answers.about(body, &self.written) {
            Some(Answer { text, root, found }) => (text, root, found),
            None => {
                let (text, root) = select_here(&mut self.slots, &self.buckets, body)?;
                (text, root, &[][..])
            }
        };
        Ok(Selection {
            slots: &self.slots,
            answered,
            text,
            root,
        })
    }
}

#[inline(never)]
fn select_here<'a>(
    slots: &mut [Slot],
    buckets: &[Vec<usize>; BUCKETS],
    body: &'a [u8],
) -> Result<(&'a str, Span), Error> {
    slots.iter_mut().for_each(|slot| slot.found = None);
    let mut position = 0;
    let visit = |text: &str, key: Option<Span>, value: Span| {
        match key {
            Some(key) if key.plain => {
                let first_byte = scan::peek(body, key.start + 1);
                for &slot in &buckets[bucket(key.end - key.start - 2, first_byte)] {
                    slots[slot].offer(text, Some(key), position, value);
                }
            }
            _ => offer_to_all(slots, text, key, position, value),
        }
        position += 1;
    };
    let (text, root) = scan::document(body, visit)?;
    for slot in slots.iter_mut().filter(|slot| !slot.path.rest.is_empty()) {
        slot.found = slot
            .found
            .and_then(|first| slot.path.follow(1, text, first));
    }
    Ok((text, root))
}

/// What a [`Selector`] found in one document. Its methods take that selector's fields only.
#[derive(Clone, Copy, Debug)]
pub struct Selection<'s, 'a> {
    slots: &'s [Slot],
    /// What the agent found for each slot. It is empty if the slots hold that.
    answered: &'s [[u32; 2]],
    text: &'a str,
    root: Span,
}

impl<'s, 'a> Selection<'s, 'a> {
    /// The whole document.
    #[inline]
    pub fn root(&self) -> Value<'a> {
        Value::new(self.text, self.root)
    }

    /// The value at a path, if the document has one.
    #[inline]
    pub fn get(&self, field: Field) -> Option<Value<'a>> {
        Some(Value::new(self.text, self.span(field)?))
    }

    /// Where that value lies in the root's [`raw`](Value::raw) text, for replacing it.
    #[inline]
    pub fn range(&self, field: Field) -> Option<Range<usize>> {
        let span = self.span(field)?;
        Some(span.start - self.root.start..span.end - self.root.start)
    }

    /// The path itself, for messages.
    pub fn path(&self, field: Field) -> &'s Path {
        &self.slots[field.0].path
    }

    #[inline(always)]
    fn span(&self, field: Field) -> Option<Span> {
        match self.answered.get(field.0) {
            Some(&numbers) => batch::span(numbers),
            None => self.slots[field.0].found,
        }
    }
}
