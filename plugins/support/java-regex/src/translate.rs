//! Rewrites a Java pattern in the syntax that `regex-automata` and `fancy-regex` share.
//!
//! Flags mean different things on the two sides, so none is passed on: each atom is written out
//! for the flags in force. Groups keep their numbers and lose their names.

use crate::class::{self, Escape};

const LINE_END: &str = r"[\n\r\x{85}\x{2028}\x{2029}]";
/// Not between the two halves of a CRLF.
const WHOLE_CRLF: &str = r"(?:(?<!\r)|(?!\n))";
/// How deep groups and classes may nest.
pub(crate) const MAX_DEPTH: usize = 30;

pub(crate) struct Rewritten {
    /// With `$` as the very end of the text. `None` if the pattern needs backtracking.
    pub linear: Option<String>,
    /// `None` if `linear` is exact.
    pub backtracking: Option<String>,
    pub names: Vec<Option<String>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Flags {
    pub ignore_case: bool,
    pub unicode_case: bool,
    pub unicode_classes: bool,
    comments: bool,
    dot_all: bool,
    multiline: bool,
    unix_lines: bool,
}

pub(crate) struct Reader<'a> {
    pub rest: &'a str,
    pub flags: Flags,
}

impl<'a> Reader<'a> {
    pub fn next_raw(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// The next character that is not a blank or comment of `(?x)`.
    pub fn next(&mut self) -> Option<char> {
        loop {
            match self.next_raw()? {
                ' ' | '\t'..='\r' if self.flags.comments => {}
                '#' if self.flags.comments => self.rest = self.rest.split_once('\n')?.1,
                next => return Some(next),
            }
        }
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let rest = self.rest.strip_prefix(text);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    pub fn until(&mut self, close: char) -> Result<&'a str, String> {
        let parts = self.rest.split_once(close);
        let (inside, rest) = parts.ok_or_else(|| format!("a closing {close} is missing"))?;
        self.rest = rest;
        Ok(inside)
    }
}

struct Translator<'a> {
    reader: Reader<'a>,
    /// The flags to restore as each open group closes.
    open: Vec<Flags>,
    names: Vec<Option<String>>,
    linear: Option<String>,
    exact: String,
}

pub(crate) fn translate(pattern: &str) -> Result<Rewritten, String> {
    let unquoted = unquote(pattern);
    let mut translator = Translator {
        reader: Reader {
            rest: &unquoted,
            flags: Flags::default(),
        },
        open: Vec::new(),
        names: Vec::new(),
        linear: Some(String::new()),
        exact: String::new(),
    };
    let mut repeatable = false;
    while let Some(next) = translator.reader.next() {
        repeatable = translator.token(next, repeatable)?;
    }
    if !translator.open.is_empty() {
        return Err("a group is not closed".to_owned());
    }
    let differs = translator.linear.as_ref() != Some(&translator.exact);
    Ok(Rewritten {
        linear: translator.linear,
        backtracking: differs.then_some(translator.exact),
        names: translator.names,
    })
}

/// Replaces each `\Q…\E` with escapes, before anything else, as Java does.
fn unquote(pattern: &str) -> String {
    let (mut unquoted, mut chars) = (String::new(), pattern.chars());
    while let Some(next) = chars.next() {
        if let ('\\', Some(rest)) = (next, chars.as_str().strip_prefix('Q')) {
            let (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            unquoted.extend(quoted.chars().map(class::hex));
            chars = rest.chars();
        } else {
            unquoted.push(next);
            unquoted.extend((next == '\\').then(|| chars.next()).flatten());
        }
    }
    unquoted
}

impl Translator<'_> {
    fn push(&mut self, text: &str) {
        self.push_either(Some(text), text);
    }

    fn push_backtracking(&mut self, text: &str) {
        self.push_either(None, text);
    }

    fn push_either(&mut self, linear: Option<&str>, exact: &str) {
        self.linear = self.linear.take().zip(linear).map(|(all, more)| all + more);
        self.exact.push_str(exact);
    }

    /// Writes the token that begins with `first`, and says whether a quantifier may follow it.
    fn token(&mut self, first: char, repeatable: bool) -> Result<bool, String> {
        let flags = self.reader.flags;
        let line_end = if flags.unix_lines { r"[\n]" } else { LINE_END };
        match first {
            '(' => return self.open_group().map(|()| false),
            ')' => {
                self.reader.flags = self.open.pop().ok_or("a ) closes no group")?;
                self.push(")");
            }
            '|' => {
                self.push("|");
                return Ok(false);
            }
            '*' | '+' | '?' | '{' if !repeatable => {
                return Err(format!(
                    r"{first} repeats nothing; write \{first} for the sign"
                ));
            }
            '*' | '+' | '?' | '{' => return self.quantifier(first).map(|()| false),
            '.' if flags.dot_all => self.push("(?s:.)"),
            '.' => self.push(&format!("[^{}", &line_end[1..])),
            '^' if flags.multiline => {
                let whole = if flags.unix_lines { "" } else { WHOLE_CRLF };
                self.push_backtracking(&format!(r"(?:(?:\A|(?<={line_end})){whole}(?!\z))"));
            }
            '^' => self.push(r"\A"),
            '$' if flags.multiline => {
                let whole = if flags.unix_lines { "" } else { WHOLE_CRLF };
                self.push_backtracking(&format!(r"(?:(?={line_end}|\z){whole})"));
            }
            '$' => self.end_of_last_line(),
            '[' => {
                let set = class::bracketed(&mut self.reader, 1)?;
                self.push(&class::folded(set, flags));
            }
            '\\' => self.escape()?,
            literal => self.push(&class::literal(literal, flags)),
        }
        Ok(true)
    }

    fn end_of_last_line(&mut self) {
        let exact = match self.reader.flags.unix_lines {
            true => r"(?=\n?\z)".to_owned(),
            false => format!(r"(?:(?=(?:\r\n|{LINE_END})?\z){WHOLE_CRLF})"),
        };
        self.push_either(Some(r"\z"), &exact);
    }

    fn quantifier(&mut self, first: char) -> Result<(), String> {
        let mut written = first.to_string();
        if first == '{' {
            let is_count = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
            let bounds = self.reader.until('}').unwrap_or("");
            let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
            if least.is_empty() || !is_count(least) || !is_count(most) {
                return Err(r"{ must begin a count such as {2,5}; write \{ for a brace".to_owned());
            }
            written = format!("{{{bounds}}}");
        }
        self.push(&written);
        if self.reader.eat("?") {
            self.push("?");
        } else if self.reader.eat("+") {
            self.push_backtracking("+");
        }
        Ok(())
    }

    fn open_group(&mut self) -> Result<(), String> {
        if self.open.len() == MAX_DEPTH {
            return Err(format!("groups nest more than {MAX_DEPTH} deep"));
        }
        self.open.push(self.reader.flags);
        let special = ["?=", "?!", "?<=", "?<!", "?>"];
        if let Some(kind) = special.iter().find(|kind| self.reader.eat(kind)) {
            self.push_backtracking(&format!("({kind}"));
        } else if self.reader.eat("?<") {
            let name = self.reader.until('>')?;
            if group_named(&self.names, name).is_ok() {
                return Err(format!("two groups are named {name}"));
            }
            self.names.push(Some(name.to_owned()));
            self.push("(");
        } else if !self.reader.eat("?") {
            self.names.push(None);
            self.push("(");
        } else if self.set_flags()? == ':' {
            self.push("(?:");
        } else {
            // The flags last to the end of the enclosing group.
            self.open.pop();
        }
        Ok(())
    }

    /// Reads up to a `:` or `)`, and returns which.
    fn set_flags(&mut self) -> Result<char, String> {
        let mut on = true;
        loop {
            let letter = self.reader.next_raw().ok_or("a group is not closed")?;
            let flags = &mut self.reader.flags;
            match letter {
                ':' | ')' => return Ok(letter),
                '-' => on = false,
                'd' => flags.unix_lines = on,
                'i' => flags.ignore_case = on,
                'm' => flags.multiline = on,
                's' => flags.dot_all = on,
                'u' => flags.unicode_case = on,
                'U' => (flags.unicode_classes, flags.unicode_case) = (on, on),
                'x' => flags.comments = on,
                _ => return Err(format!("(?{letter} begins no kind of group that Java has")),
            }
        }
    }

    fn escape(&mut self) -> Result<(), String> {
        let reader = &mut self.reader;
        let anchors = ["A", "z", "b", "B"];
        if let Some(anchor) = anchors.iter().find(|anchor| reader.eat(anchor)) {
            self.push(&format!(r"\{anchor}"));
        } else if reader.eat("Z") {
            self.end_of_last_line();
        } else if reader.eat("R") {
            self.push(r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])");
        } else if reader.eat("k<") {
            let group = group_named(&self.names, reader.until('>')?)?;
            self.back_reference(group);
        } else if !reader.rest.starts_with('0')
            && let Some((group, rest)) = group_number(reader.rest, self.names.len())
        {
            reader.rest = rest;
            self.back_reference(group);
        } else {
            let atom = match class::escape(reader)? {
                Escape::Char(literal) => class::literal(literal, reader.flags),
                Escape::Set(set) => set,
            };
            self.push(&atom);
        }
        Ok(())
    }

    fn back_reference(&mut self, group: usize) {
        let flag = if self.reader.flags.ignore_case {
            "i"
        } else {
            ""
        };
        self.push_backtracking(&format!(r"(?{flag}:\{group})"));
    }
}

pub(crate) fn group_named(names: &[Option<String>], name: &str) -> Result<usize, String> {
    let place = names.iter().position(|own| own.as_deref() == Some(name));
    place
        .map(|place| place + 1)
        .ok_or_else(|| format!("no group is named {name}"))
}

/// One digit, and as many more as still name one of `groups`; then the rest of the text.
pub(crate) fn group_number(text: &str, groups: usize) -> Option<(usize, &str)> {
    let mut digits = text.chars().map_while(|digit| digit.to_digit(10));
    let (mut group, mut length) = (digits.next()? as usize, 1);
    for digit in digits {
        match group * 10 + digit as usize {
            longer if longer <= groups => (group, length) = (longer, length + 1),
            _ => break,
        }
    }
    Some((group, &text[length..]))
}
