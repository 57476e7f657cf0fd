//! Java's replacement strings: `$1`, `${name}`, and a backslash before any character.

use crate::{Captures, Regex};

pub struct Replacement {
    /// Each text comes before its group.
    pieces: Vec<(String, usize)>,
    tail: String,
}

impl Replacement {
    /// What Java would only find wrong at the first match is refused here.
    pub fn new(written: &str, regex: &Regex) -> Result<Self, String> {
        let (mut pieces, mut text) = (Vec::new(), String::new());
        let mut chars = written.chars();
        while let Some(next) = chars.next() {
            match next {
                '\\' => text.push(chars.next().ok_or("it ends in a lone backslash")?),
                '$' => {
                    let (group, rest) = reference(chars.as_str(), regex)?;
                    pieces.push((std::mem::take(&mut text), group));
                    chars = rest.chars();
                }
                plain => text.push(plain),
            }
        }
        Ok(Self { pieces, tail: text })
    }

    pub(crate) fn last_group(&self) -> usize {
        let groups = self.pieces.iter().map(|&(_, group)| group);
        groups.max().unwrap_or(0)
    }

    pub(crate) fn expand(&self, found: &Captures, write: &mut impl FnMut(&str)) {
        for (text, group) in &self.pieces {
            write(text);
            write(found.get(*group).unwrap_or(""));
        }
        write(&self.tail);
    }
}

/// The group that the text after a `$` names, and the rest of the text.
fn reference<'a>(text: &'a str, regex: &Regex) -> Result<(usize, &'a str), String> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        let place = crate::translate::group_named(&regex.names, name);
        return Ok((place?, rest));
    }
    match crate::translate::group_number(text, regex.groups()) {
        Some((group, _)) if group > regex.groups() => Err(format!("there is no group {group}")),
        Some(found) => Ok(found),
        None => Err(r"$ must begin $1 or ${name}; write \$ for a dollar sign".to_owned()),
    }
}
