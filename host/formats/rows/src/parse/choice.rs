//! Which member of a JSON object fills each column or struct field.
//!
//! Every member is either chosen, or taken by a path of `map`, or handed over as an unknown key.

use std::ops::Range;

use flumewasm_json::unquote;

use super::mapping::Mapping;
use super::names::{self, Found, Likeness};
use super::path::{PathTree, Seen};
use super::syntax::{bare, members};
use super::{Given, State};
use crate::error::shorten;
use crate::{Column, Unfit};

/// The member that fills a column or a struct field, by its places in the body.
#[derive(Clone, PartialEq)]
pub(super) struct Member {
    key: Range<usize>,
    value: Range<usize>,
    likeness: Likeness,
    /// Another key that is just as near to the name.
    rival: Option<Range<usize>>,
}

impl Member {
    #[inline]
    pub fn new(key: Range<usize>, value: Range<usize>, likeness: Likeness) -> Self {
        Self {
            key,
            value,
            likeness,
            rival: None,
        }
    }

    /// Its value in `body`, unless another key has as good a claim to `field`.
    #[inline]
    pub fn value<'a>(&self, body: &'a str, field: &Column) -> Result<&'a str, Unfit> {
        match &self.rival {
            None => Ok(&body[self.value.clone()]),
            Some(rival) => Err(self.tie(rival, body, field)),
        }
    }

    #[cold]
    fn tie(&self, rival: &Range<usize>, body: &str, field: &Column) -> Unfit {
        let [one, other] =
            [&self.key, rival].map(|key| shorten(bare(&body[key.clone()]).as_bytes()));
        Unfit::body(format_args!(
            "has the keys {one:?} and {other:?}, which both name `{}`; spell the right one so",
            field.name
        ))
    }
}

/// Chooses members from the objects of one body, and notes them in the state's `given`.
pub(super) struct Chooser<'a, 's> {
    pub body: &'a str,
    pub mapping: &'a Mapping,
    pub state: &'s mut State,
    /// The column that the object lies within, or `None` for the row's own object.
    pub column: Option<&'a str>,
    /// Whether the object has more than its struct holds, so that `rest` must take the column's value.
    pub is_cut: bool,
}

impl<'a, 's> Chooser<'a, 's> {
    #[inline]
    pub fn new(
        body: &'a str,
        mapping: &'a Mapping,
        state: &'s mut State,
        column: Option<&'a str>,
    ) -> Self {
        Self {
            body,
            mapping,
            state,
            column,
            is_cut: false,
        }
    }

    /// Finds the object that holds the fields, and the mapped values outside it.
    pub fn root(&mut self) -> Result<&'a str, Unfit> {
        let (body, mapping) = (self.body, self.mapping);
        let State { given, key, .. } = &mut *self.state;
        if !mapping.outside.is_empty() {
            mapping.outside.walk(body, key, &mut |seen| {
                if let Seen::Mapped(column, value) = seen {
                    given[column] = mapped(body, value);
                }
            })?;
        }
        let Some((path, written)) = &mapping.root else {
            return Ok(body);
        };
        let mut root: &str = "";
        path.walk(body, key, &mut |seen| {
            if let Seen::Mapped(_, value) = seen {
                root = value;
            }
        })?;
        if !root.starts_with('{') {
            return Err(Unfit::body(format_args!(
                "has no object at `{written}`, which is the `root`"
            )));
        }
        Ok(root)
    }

    /// Chooses the members of `object` for `fields`. Their places are the last in `given`.
    pub fn choose(&mut self, object: &'a str, fields: &[Column]) -> Result<(), Unfit> {
        let (mapping, is_row) = (self.mapping, self.column.is_none());
        let first: usize = self.state.given.len() - fields.len();
        let (mut scratch, mut expected) = (std::mem::take(&mut self.state.key), 0);
        let chosen = members(object, |key, value| {
            // Most bodies have the columns' own names in their order, and no setting moves them.
            if fields
                .get(expected)
                .is_some_and(|field| is_key_of(key, &field.name))
                && !(is_row && (mapping.is_mapped[expected] || !mapping.inside.is_empty()))
                && let vacant @ Given::No = &mut self.state.given[first + expected]
            {
                let (key, value) = (place(self.body, key), place(self.body, value));
                *vacant = Given::Member(Member::new(key, value, Likeness::Exact));
                expected += 1;
                return Ok(());
            }
            let name: &str = unquote(key, &mut scratch).unwrap_or_else(|| bare(key));
            let field: Option<(usize, Likeness)> = self.field_of(name, fields, expected)?;
            self.pass_on((key, name, value), field.is_some())?;
            if let Some((index, likeness)) = field {
                expected = index + 1;
                let member = Member::new(place(self.body, key), place(self.body, value), likeness);
                match &mut self.state.given[first + index] {
                    vacant @ Given::No => *vacant = Given::Member(member),
                    _ => self.contest(first + index, member),
                }
            }
            Ok(())
        });
        self.state.key = scratch;
        chosen
    }

    /// The field that the key `name` fills, which is most likely the `expected` one.
    #[inline]
    pub fn field_of(
        &self,
        name: &str,
        fields: &[Column],
        expected: usize,
    ) -> Result<Option<(usize, Likeness)>, Unfit> {
        let (mapping, is_row) = (self.mapping, self.column.is_none());
        match names::find(fields, name, expected, self.state.has_lookalikes) {
            Found::Field(index, _) if is_row && mapping.is_mapped[index] => Ok(None),
            Found::Field(index, likeness) => Ok(Some((index, likeness))),
            Found::Nothing => Ok(None),
            // A key that `map` names needs no column of its own.
            Found::Either(..) if is_row && mapping.inside.below(name).is_some() => Ok(None),
            Found::Either(one, other) => Err(either(name, &fields[one], &fields[other])),
        }
    }

    /// Gives a member to the paths of `map` that lead into it. With none, it is unknown unless it
    /// `has_column`.
    #[inline]
    pub fn pass_on(
        &mut self,
        (key, name, value): (&str, &str, &'a str),
        has_column: bool,
    ) -> Result<(), Unfit> {
        let paths: Option<&PathTree> = self.mapping.inside.below(name);
        if let Some(paths) = paths.filter(|_| self.column.is_none()) {
            self.follow(paths, (key, name, value), has_column)?;
        } else if !has_column {
            self.unknown(key, name, value);
        }
        Ok(())
    }

    /// Decides between `new` and the member that is chosen already. A repeated key keeps its last
    /// value, and otherwise the one that loses is an unknown key.
    #[cold]
    fn contest(&mut self, slot: usize, mut new: Member) {
        let body: &str = self.body;
        let Given::Member(old) = &mut self.state.given[slot] else {
            return;
        };
        let both_exact: bool = old.likeness.min(new.likeness) == Likeness::Exact;
        if both_exact || body[old.key.clone()] == body[new.key.clone()] {
            old.value = new.value;
            self.state.losses.unknown_keys += 1;
            return;
        }
        if new.likeness > old.likeness {
            std::mem::swap(old, &mut new);
        } else if new.likeness == old.likeness {
            old.rival = Some(new.key.clone());
        }
        let (key, mut scratch) = (&body[new.key], std::mem::take(&mut self.state.unescaped));
        let name: &str = unquote(key, &mut scratch).unwrap_or_else(|| bare(key));
        let paths = self
            .mapping
            .inside
            .below(name)
            .filter(|_| self.column.is_none());
        if !paths.is_some_and(PathTree::ends_here) {
            self.unknown(key, name, &body[new.value]);
        }
        self.state.unescaped = scratch;
    }

    /// Follows the `paths` of `map` into a member. Unless it `has_column`, what they leave is unknown.
    fn follow(
        &mut self,
        paths: &PathTree,
        (key, name, value): (&str, &str, &'a str),
        has_column: bool,
    ) -> Result<(), Unfit> {
        let State {
            given,
            unescaped,
            unknown,
            losses,
            ..
        } = &mut *self.state;
        let mut needs_place: bool = false;
        paths.walk(value, unescaped, &mut |seen| match seen {
            Seen::Mapped(column, value) => given[column] = mapped(self.body, value),
            Seen::LeftOver(..) if has_column => {}
            Seen::LeftOver(_, value) if unknown.are_stored() => {
                needs_place |= !unknown.is_needless(value);
            }
            Seen::LeftOver(inner, value) => _ = unknown.within(name, inner, value, losses),
        })?;
        if needs_place {
            unknown.member(key, name, value, losses);
        }
        Ok(())
    }

    fn unknown(&mut self, key: &str, name: &str, value: &str) {
        let State {
            unknown, losses, ..
        } = &mut *self.state;
        match self.column {
            None => unknown.member(key, name, value, losses),
            Some(column) => self.is_cut |= unknown.within(column, name, value, losses),
        }
    }
}

/// Whether `key`, in its quotes, is `name` with no escape. Keys are too short to be worth a call.
#[inline]
fn is_key_of(key: &str, name: &str) -> bool {
    let mut pairs = key.bytes().skip(1).zip(name.bytes());
    key.len() == name.len() + 2 && pairs.all(|(one, other)| one == other && one != b'\\')
}

/// Where `part` lies in `body`.
#[inline]
pub(super) fn place(body: &str, part: &str) -> Range<usize> {
    let start: usize = part.as_ptr().addr() - body.as_ptr().addr();
    start..start + part.len()
}

/// A value that a path of `map` leads to.
fn mapped(body: &str, value: &str) -> Given {
    Given::Member(Member::new(0..0, place(body, value), Likeness::Exact))
}

#[cold]
fn either(key: &str, one: &Column, other: &Column) -> Unfit {
    Unfit::body(format_args!(
        "has the key {:?}, which could name `{}` or `{}`; spell it as the right one",
        shorten(key.as_bytes()),
        one.name,
        other.name
    ))
}
