//! Finds where each message of a TCP stream ends: after a stated length, or else at a line feed.

/// The most digits in a stated length.
const DIGITS: usize = 9;
/// What a stream's buffer must hold besides a message of the largest size.
pub(super) const OVERHEAD: usize = DIGITS + 3;

#[derive(Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub message: &'a [u8],
    /// Whether it was cut at the limit. The rest is the next frame.
    pub incomplete: bool,
    /// How much of the input it took, which is never nothing.
    pub length: usize,
}

pub struct Framer {
    limit: usize,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Between,
    /// In a line, of which this many bytes are known to hold no line feed.
    Line(usize),
    /// In a message of stated length, with this many bytes to come.
    Counted(usize),
}

impl Framer {
    /// Messages are cut at `limit` bytes, which is at least one.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            place: Place::Between,
        }
    }

    /// The frame that `bytes` begin with. After `None`, offer the same bytes and more.
    pub fn next<'a>(&mut self, bytes: &'a [u8]) -> Option<Frame<'a>> {
        match self.place {
            Place::Line(searched) => self.line(bytes, searched),
            Place::Counted(length) => self.counted(bytes, 0, length),
            Place::Between => {
                let digits = bytes.iter().take(DIGITS).take_while(|b| b.is_ascii_digit());
                let (digits, after) = bytes.split_at(digits.count());
                match after {
                    [] | [b' '] => None,
                    [b' ', b'<', ..] if digits.first().is_some_and(|&first| first != b'0') => {
                        let length = (digits.iter()).fold(0, |n, d| 10 * n + usize::from(d - b'0'));
                        self.counted(bytes, digits.len() + 1, length)
                    }
                    _ => self.line(bytes, 0),
                }
            }
        }
    }

    fn counted<'a>(&mut self, bytes: &'a [u8], start: usize, length: usize) -> Option<Frame<'a>> {
        let message = bytes.get(start..start + length.min(self.limit))?;
        let left = length - message.len();
        self.place = if left > 0 {
            Place::Counted(left)
        } else {
            Place::Between
        };
        Some(Frame {
            message,
            incomplete: left > 0,
            length: start + message.len(),
        })
    }

    fn line<'a>(&mut self, bytes: &'a [u8], searched: usize) -> Option<Frame<'a>> {
        let window = &bytes[..bytes.len().min(self.limit + 1)];
        let (place, end, length) = match memchr::memchr(b'\n', &window[searched..]) {
            Some(at) => (Place::Between, searched + at, searched + at + 1),
            None if window.len() > self.limit => (Place::Line(0), self.limit, self.limit),
            None => {
                self.place = Place::Line(window.len());
                return None;
            }
        };
        self.place = place;
        Some(Frame {
            message: &bytes[..end],
            incomplete: end == length,
            length,
        })
    }
}
