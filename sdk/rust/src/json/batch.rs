//! Having the agent scan the bodies of a whole batch, which it does faster and only once for a chain.
//!
//! - The agent's answer is used only for the very slice that is the current event's body.
//! - It is asked once a second event is read, and at least half of the events so far were. So a plugin
//!   that reads few bodies, or makes a selector for each, never pays for the whole batch.
//! - Whatever it does not vouch for goes to the SDK's own scanner, which also words the errors.

use std::cell::Cell;
use std::ptr;

use super::scan::Span;
use crate::host::select_json;

/// Is added to the end of a value that is not [plain](Span::plain).
const MARK: u32 = 1 << 31;
const NO_BODY: *const [u8] = ptr::slice_from_raw_parts(ptr::null(), 0);

thread_local! {
    /// Goes up as each batch ends.
    static BATCH: Cell<u64> = const { Cell::new(0) };
    /// The current event's place in its batch, and its body.
    static EVENT: Cell<(usize, *const [u8])> = const { Cell::new((0, NO_BODY)) };
}

/// Tells which event is current, for as long as its batch is borrowed.
pub(crate) struct Cursor;

impl Cursor {
    #[inline(always)]
    pub fn move_to(&mut self, index: usize, body: &[u8]) {
        EVENT.set((index, body));
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        EVENT.set((0, NO_BODY));
        BATCH.set(BATCH.get() + 1);
    }
}

/// What the agent says about one list of paths in the current batch.
#[derive(Clone, Debug)]
pub(super) struct Answers {
    batch: u64,
    state: State,
}

#[derive(Clone, Debug)]
enum State {
    /// So many events have been read, and none from `next` on.
    NotAsked { events: usize, next: usize },
    /// It is empty if the agent does not take these paths.
    Answered(Vec<u32>),
}

/// A document that the agent has validated.
pub(super) struct Answer<'s, 'a> {
    pub text: &'a str,
    pub root: Span,
    /// For each path, two numbers that [`span`] reads.
    pub found: &'s [[u32; 2]],
}

impl Default for Answers {
    fn default() -> Self {
        Self::NONE
    }
}

impl Answers {
    pub const NONE: Self = Self {
        batch: 0,
        state: State::NotAsked { events: 0, next: 0 },
    };

    /// `paths` must be the same in every call.
    #[inline(always)]
    pub fn about<'a>(&mut self, body: &'a [u8], paths: &[String]) -> Option<Answer<'_, 'a>> {
        let (index, current) = EVENT.get();
        if !ptr::eq(body, current) {
            return None;
        }
        if self.batch != BATCH.get() || !matches!(self.state, State::Answered(_)) {
            self.ask_if_it_pays(index, paths);
        }
        let State::Answered(numbers) = &self.state else {
            return None;
        };
        let width = 1 + paths.len();
        let spans = numbers
            .as_chunks()
            .0
            .get(index * width..(index + 1) * width)?;
        let (&root, found) = spans.split_first()?;
        let root = span(root)?;
        // SAFETY: the agent found this body to be UTF-8, and a batch does not change while it is read.
        let text = unsafe { str::from_utf8_unchecked(body) };
        Some(Answer { text, root, found })
    }

    #[inline(never)]
    fn ask_if_it_pays(&mut self, index: usize, paths: &[String]) {
        if self.batch != BATCH.get() {
            (self.batch, self.state) = (BATCH.get(), Self::NONE.state);
        }
        if let State::NotAsked { events, next } = &mut self.state
            && index >= *next
        {
            (*events, *next) = (*events + 1, index + 1);
            if *events >= 2 && 2 * *events > index {
                self.state = State::Answered(select_json(paths).unwrap_or_default());
            }
        }
    }
}

#[inline(always)]
pub(super) fn span([start, end]: [u32; 2]) -> Option<Span> {
    (end != 0).then_some(Span {
        start: start as usize,
        end: (end & !MARK) as usize,
        plain: end & MARK == 0,
    })
}
