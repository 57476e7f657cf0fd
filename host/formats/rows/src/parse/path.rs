//! Paths into a JSON body, written as in the plugins' settings.

use std::str::FromStr;

use flumewasm_json::unquote;

use super::syntax::{bare, members};
use crate::Unfit;

/// The most steps in a path.
const MAX_STEPS: usize = 32;

/// Dotted names and indexes: `shipTo.cityName`, `items[0].id`, `["@timestamp"]`.
#[derive(Debug)]
pub(crate) struct Path {
    /// Whether it begins with `$`, and so at the body whatever `root` is.
    pub is_absolute: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

impl FromStr for Path {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let form = || {
            format!(
                "{written:?} is not a path; write keys and indexes as in shipTo.city, items[0].id \
                 or [\"app.name\"]"
            )
        };
        let absolute = written.strip_prefix('$');
        let absolute = absolute.filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let dotted: String = match absolute {
            Some(rest) => rest.into(),
            None if written.starts_with('[') => written.into(),
            None => format!(".{written}"),
        };
        let (mut steps, mut rest): (Vec<Step>, &str) = (Vec::new(), &dotted);
        while !rest.is_empty() {
            let (step, after) = step(rest).ok_or_else(form)?;
            steps.push(step);
            rest = after;
        }
        if steps.len() > MAX_STEPS {
            return Err(format!("a path has at most {MAX_STEPS} steps"));
        }
        if let Some(Step::Index(_)) = steps.first() {
            return Err("a path begins with a key, since a row is an object".into());
        }
        let is_absolute: bool = absolute.is_some();
        Ok(Self { is_absolute, steps })
    }
}

fn step(text: &str) -> Option<(Step, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let (key, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
        return (!key.is_empty()).then(|| (Step::Key(key.into()), rest));
    }
    let within: &str = text.strip_prefix('[')?;
    if let Some(quote) = within.get(..1).filter(|first| ["\"", "'"].contains(first)) {
        let (key, rest) = within[1..].split_once(&format!("{quote}]"))?;
        return Some((Step::Key(key.into()), rest));
    }
    let (index, rest) = within.split_once(']')?;
    Some((Step::Index(index.parse().ok()?), rest))
}

/// Paths with their common beginnings joined, so that each value is scanned once.
#[derive(Default)]
pub(super) struct PathTree {
    /// The columns whose paths end here.
    columns: Vec<usize>,
    branches: Vec<(Step, PathTree)>,
}

/// What a walk comes across.
pub(super) enum Seen<'a, 'k> {
    /// The value for the column at this position.
    Mapped(usize, &'a str),
    /// A key and a value that no path takes. The key is empty for an element, and for a value that
    /// paths would lead through but that has no parts.
    LeftOver(&'k str, &'a str),
}

impl PathTree {
    pub fn add(&mut self, steps: &[Step], column: usize) {
        let Some((first, rest)) = steps.split_first() else {
            return self.columns.push(column);
        };
        let known = self.branches.iter().position(|(step, _)| step == first);
        let place: usize = known.unwrap_or_else(|| {
            self.branches.push((first.clone(), Self::default()));
            self.branches.len() - 1
        });
        self.branches[place].1.add(rest, column);
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty() && self.branches.is_empty()
    }

    /// Whether a column takes the whole of the value that these paths begin at.
    pub fn ends_here(&self) -> bool {
        !self.columns.is_empty()
    }

    /// The paths that begin with `key`, less that step.
    #[inline]
    pub fn below(&self, key: &str) -> Option<&Self> {
        self.branch(|step| matches!(step, Step::Key(own) if own == key))
    }

    #[inline]
    fn branch(&self, is_it: impl Fn(&Step) -> bool) -> Option<&Self> {
        let found = self.branches.iter().find(|(step, _)| is_it(step));
        found.map(|(_, tree)| tree)
    }

    /// Follows the paths into `json`. `scratch` is room for a key without its escapes.
    pub fn walk<'a>(
        &self,
        json: &'a str,
        scratch: &mut String,
        visit: &mut dyn FnMut(Seen<'a, '_>),
    ) -> Result<(), Unfit> {
        for &column in &self.columns {
            visit(Seen::Mapped(column, json));
        }
        if self.branches.is_empty() {
            return Ok(());
        }
        // Nothing is left over of a value that a column takes whole.
        let mut visit = |seen: Seen<'a, '_>| {
            if !self.ends_here() || matches!(seen, Seen::Mapped(..)) {
                visit(seen);
            }
        };
        if !json.starts_with(['{', '[']) {
            if json != "null" {
                visit(Seen::LeftOver("", json));
            }
            return Ok(());
        }
        let mut count: usize = 0;
        members(json, |key, value| {
            let name: &str = unquote(key, scratch).unwrap_or(bare(key));
            let branch: Option<&Self> = match key {
                "" => self.branch(|step| *step == Step::Index(count)),
                _ => self.below(name),
            };
            count += 1;
            match branch {
                Some(branch) => return branch.walk(value, scratch, &mut visit),
                None => visit(Seen::LeftOver(name, value)),
            }
            Ok(())
        })
    }
}
