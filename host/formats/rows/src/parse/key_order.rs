//! The keys that bodies have had, what each stands for, and which came after which.
//!
//! A key is known by its *lead*: all that lies between the value before it and its own, such as
//! `, "id": `. A lead that was well formed once is so always, and needs only to be compared.

use std::collections::HashMap;
use std::ops::Range;

use super::names::Likeness;

/// Keys are event data, so only this many are kept, and two more for each column.
const SPARE_KEYS: usize = 256;
const MAX_LEAD_BYTES: usize = 256;

/// After so many keys have found no room, those that are kept may be out of date.
const MAX_TURNED_AWAY: usize = 1024;

/// The place of the key that comes before every body's first.
pub(super) const START: usize = 0;

/// What a key stands for.
#[derive(Clone, Copy, Default)]
pub(super) struct Meaning {
    pub column: Option<(usize, Likeness)>,
    /// Whether it is unknown, or paths of `map` lead into its value.
    pub is_passed_on: bool,
}

#[derive(Default)]
pub(super) struct Key {
    lead: Box<[u8]>,
    /// A lead of up to sixteen bytes as a number, and the bits that it has.
    word: u128,
    mask: u128,
    /// Where in its lead the key is, with its quotes.
    pub quoted: Range<usize>,
    pub meaning: Meaning,
    /// The key that last came after it, or [`START`].
    next: usize,
}

impl Key {
    #[inline]
    pub fn lead_len(&self) -> usize {
        self.lead.len()
    }

    #[inline(always)]
    fn leads(&self, json: &[u8]) -> bool {
        match json.first_chunk() {
            Some(&word) if self.mask != 0 => u128::from_le_bytes(word) & self.mask == self.word,
            _ => json.starts_with(&self.lead),
        }
    }
}

pub(super) struct KeyOrder {
    keys: Vec<Key>,
    by_lead: HashMap<Box<[u8]>, usize, foldhash::fast::RandomState>,
    pub room: usize,
    turned_away: usize,
}

impl KeyOrder {
    pub fn new(columns: usize) -> Self {
        Self {
            keys: vec![Key::default()],
            by_lead: HashMap::default(),
            room: 2 * columns + SPARE_KEYS,
            turned_away: 0,
        }
    }

    #[inline(always)]
    pub fn key(&self, place: usize) -> &Key {
        &self.keys[place]
    }

    /// The key that last came after `before`, if `json` begins with its lead.
    #[inline(always)]
    pub fn foresee(&self, before: usize, json: &[u8]) -> Option<usize> {
        let next: usize = self.keys[before].next;
        (next != START && self.keys[next].leads(json)).then_some(next)
    }

    /// Notes that a well-formed `lead` has come after `before`, and gives its key. `meaning` is asked
    /// only for a new one. After `None`, no earlier place may be used.
    pub fn learn(
        &mut self,
        before: usize,
        lead: &[u8],
        quoted: Range<usize>,
        meaning: impl FnOnce() -> Option<Meaning>,
    ) -> Option<usize> {
        let place: usize = match self.by_lead.get(lead) {
            Some(&place) => place,
            None if lead.len() > MAX_LEAD_BYTES => return None,
            None if self.by_lead.len() >= self.room => {
                self.turn_away();
                return None;
            }
            None => self.add(lead, quoted, meaning()?),
        };
        self.keys[before].next = place;
        Some(place)
    }

    fn add(&mut self, lead: &[u8], quoted: Range<usize>, meaning: Meaning) -> usize {
        let (mut word, mut mask) = ([0; 16], [0; 16]);
        if lead.len() <= word.len() {
            word[..lead.len()].copy_from_slice(lead);
            mask[..lead.len()].fill(u8::MAX);
        }
        self.by_lead.insert(lead.into(), self.keys.len());
        self.keys.push(Key {
            lead: lead.into(),
            word: u128::from_le_bytes(word),
            mask: u128::from_le_bytes(mask),
            quoted,
            meaning,
            next: START,
        });
        self.keys.len() - 1
    }

    fn turn_away(&mut self) {
        self.turned_away += 1;
        if self.turned_away == MAX_TURNED_AWAY {
            *self = Self {
                room: self.room,
                ..Self::new(0)
            };
        }
    }
}
