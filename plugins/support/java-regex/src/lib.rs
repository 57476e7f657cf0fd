//! Java's regular expressions, on Rust's engines.
//!
//! A pattern is rewritten so that it means what it means to `java.util.regex` (up to Java 18), or
//! is refused. It runs in linear time with no allocation, unless it needs backtracking: for
//! lookaround, back references, atomic groups, possessive quantifiers or anchors on lines.

mod class;
mod replacement;
mod translate;

use std::fmt;
use std::ops::Range;

use flumewasm_sdk::Refusal;
use regex_automata::Input;
use regex_automata::meta;
use regex_automata::util::primitives::NonMaxUsize;
pub use replacement::Replacement;

/// How often one search may go back before it gives up.
const BACKTRACK_LIMIT: usize = 10_000_000;
const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

pub struct Regex {
    linear: Option<Linear>,
    /// For what `linear` cannot do: the whole pattern, or its `$` when the text ends a line.
    backtracking: Option<fancy_regex::Regex>,
    names: Vec<Option<String>>,
    /// The start and end of each group of the latest match.
    slots: Vec<Option<NonMaxUsize>>,
}

struct Linear {
    regex: meta::Regex,
    cache: meta::Cache,
}

/// A search passed the limit on backtracking.
#[derive(Debug, PartialEq, Eq)]
pub struct GaveUp;

impl fmt::Display for GaveUp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the regular expression backtracks too much on this event")
    }
}

impl Regex {
    pub fn new(pattern: &str) -> Result<Self, String> {
        Self::compile(pattern, ("", ""))
    }

    /// A setting's pattern, with any blanks around it, since they are part of it.
    pub fn configure(setting: &str, pattern: &str) -> Result<Self, Refusal> {
        Self::new(pattern).map_err(|why| refusal(setting, &why))
    }

    /// Like [`configure`](Self::configure), to match all of a text as Java's `matches` does.
    pub fn configure_whole(setting: &str, pattern: &str) -> Result<Self, Refusal> {
        Self::compile(pattern, (r"\A(?:", r")\z")).map_err(|why| refusal(setting, &why))
    }

    fn compile(pattern: &str, (before, after): (&str, &str)) -> Result<Self, String> {
        let rewritten = translate::translate(pattern)?;
        let enclosed = |pattern: String| format!("{before}{pattern}{after}");
        let linear = rewritten.linear.map(|pattern| {
            let regex = meta::Regex::new(&enclosed(pattern)).map_err(|why| {
                match why.syntax_error().map(ToString::to_string) {
                    // The earlier lines quote the rewritten pattern, which nobody would recognise.
                    Some(text) => text.rsplit("error: ").next().unwrap_or("").to_owned(),
                    None => "it is too large".to_owned(),
                }
            })?;
            let cache = regex.create_cache();
            Ok::<_, String>(Linear { regex, cache })
        });
        let linear = linear.transpose()?;
        let backtracking = rewritten.backtracking.map(|pattern| {
            let mut builder = fancy_regex::RegexBuilder::new(&enclosed(pattern));
            let built = builder.backtrack_limit(BACKTRACK_LIMIT).build();
            built.map_err(|why| why.to_string())
        });
        Ok(Self {
            linear,
            backtracking: backtracking.transpose()?,
            slots: vec![None; 2 * (rewritten.names.len() + 1)],
            names: rewritten.names,
        })
    }

    /// How many groups it has, not counting the whole match.
    pub fn groups(&self) -> usize {
        self.names.len()
    }

    fn backtracking_for(&self, text: &str) -> Option<&fancy_regex::Regex> {
        let needed = |_: &_| self.linear.is_none() || text.ends_with(LINE_ENDS);
        self.backtracking.as_ref().filter(needed)
    }

    /// Whether it matches anywhere.
    pub fn is_match(&mut self, text: &str) -> Result<bool, GaveUp> {
        if let Some(regex) = self.backtracking_for(text) {
            return regex.is_match(text).map_err(|_| GaveUp);
        }
        let input = Input::new(text).earliest(true);
        let search = |it: &mut Linear| it.regex.search_half_with(&mut it.cache, &input);
        Ok(self.linear.as_mut().and_then(search).is_some())
    }

    /// The first match.
    pub fn captures<'t>(&mut self, text: &'t str) -> Result<Option<Captures<'_, 't>>, GaveUp> {
        self.search(text, 0, self.groups())
    }

    /// The first match from `start` on, with at least its first `groups` groups.
    fn search<'t>(
        &mut self,
        text: &'t str,
        start: usize,
        groups: usize,
    ) -> Result<Option<Captures<'_, 't>>, GaveUp> {
        let found = if let Some(regex) = self.backtracking_for(text) {
            let found = regex.captures_from_pos(text, start).map_err(|_| GaveUp)?;
            for (group, slot) in self.slots.chunks_mut(2).enumerate() {
                let group = found.as_ref().and_then(|found| found.get(group));
                slot[0] = group.and_then(|group| NonMaxUsize::new(group.start()));
                slot[1] = group.and_then(|group| NonMaxUsize::new(group.end()));
            }
            found.is_some()
        } else {
            let input = Input::new(text).range(start..);
            let slots = &mut self.slots[..2 * (groups + 1)];
            slots.fill(None);
            let search = |it: &mut Linear| it.regex.search_slots_with(&mut it.cache, &input, slots);
            self.linear.as_mut().and_then(search).is_some()
        };
        let slots = &self.slots;
        Ok(found.then_some(Captures { slots, text }))
    }

    /// The text between matches, without the empty pieces.
    pub fn split<'t>(&mut self, text: &'t str) -> Result<Vec<&'t str>, GaveUp> {
        let mut pieces = Vec::new();
        let rest = self.each_match(text, 0, |before, _| pieces.push(before))?;
        pieces.push(rest.unwrap_or(text));
        pieces.retain(|piece| !piece.is_empty());
        Ok(pieces)
    }

    /// Java's `replaceAll`, given to `write` piece by piece. With no match nothing is written.
    pub fn replace_all(
        &mut self,
        text: &str,
        replacement: &Replacement,
        mut write: impl FnMut(&str),
    ) -> Result<bool, GaveUp> {
        let rest = self.each_match(text, replacement.last_group(), |before, found| {
            write(before);
            replacement.expand(found, &mut write);
        })?;
        Ok(rest.map(write).is_some())
    }

    /// Shows `visit` each match and the text before it. Returns the text after the last.
    fn each_match<'t>(
        &mut self,
        text: &'t str,
        groups: usize,
        mut visit: impl FnMut(&'t str, &Captures),
    ) -> Result<Option<&'t str>, GaveUp> {
        let (mut last_end, mut start) = (None, 0);
        while let Some(found) = self.search(text, start, groups)?
            && let Some(whole) = found.range(0)
        {
            visit(&text[last_end.unwrap_or(0)..whole.start], &found);
            (last_end, start) = (Some(whole.end), whole.end);
            // Unlike Rust, Java lets an empty match directly follow another match.
            if whole.is_empty() {
                match text[start..].chars().next() {
                    Some(next) => start += next.len_utf8(),
                    None => break,
                }
            }
        }
        Ok(last_end.map(|end| &text[end..]))
    }
}

fn refusal(setting: &str, why: &str) -> Refusal {
    Refusal::new(setting, format_args!("is not a usable regex: {why}"))
}

/// One match.
pub struct Captures<'r, 't> {
    slots: &'r [Option<NonMaxUsize>],
    text: &'t str,
}

impl<'t> Captures<'_, 't> {
    /// How many groups the pattern has, not counting the whole match.
    pub fn groups(&self) -> usize {
        self.slots.len() / 2 - 1
    }

    /// Where a group matched, if it took part. Group 0 is the whole match.
    pub fn range(&self, group: usize) -> Option<Range<usize>> {
        let slot = |index: usize| Some((*self.slots.get(index)?)?.get());
        Some(slot(2 * group)?..slot(2 * group + 1)?)
    }

    pub fn get(&self, group: usize) -> Option<&'t str> {
        self.text.get(self.range(group)?)
    }
}
