//! What a file's rows will take once they are encoded, going by those that are.

/// A writer is asked for its size and its memory far more often than it may wait for its encoders.
/// So it answers by what they took when they were last idle, and what they have been given since.
#[derive(Default)]
pub struct Forecast {
    /// The memory of the encoders, and of the batch that they have been given.
    memory: usize,
    /// What the batches that were encoded take in the file, but for their open dictionaries, which
    /// later rows will hardly add to.
    encoded_bytes: u64,
    dictionary_bytes: u64,
    /// What those batches held, and what the one under way holds.
    plain_bytes: u64,
    given_bytes: u64,
}

impl Forecast {
    /// Notes what the encoders take, now that they are idle.
    pub fn measure(&mut self, memory: usize, encoded_bytes: u64, dictionary_bytes: usize) {
        *self = Self {
            memory,
            encoded_bytes,
            dictionary_bytes: dictionary_bytes as u64,
            plain_bytes: self.plain_bytes + self.given_bytes,
            given_bytes: 0,
        };
    }

    /// Notes a batch that idle encoders are given. Returns whether it is the file's first, which is
    /// worth waiting for, since it tells how well the rows compress.
    pub fn give(&mut self, memory: usize, bytes: usize) -> bool {
        self.memory += memory;
        self.given_bytes = bytes as u64;
        self.plain_bytes == 0
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    /// The size of the file, with so many plain bytes that are in no batch yet.
    pub fn size(&self, waiting_bytes: usize) -> u64 {
        let plain: u64 = self.given_bytes + waiting_bytes as u64;
        match (plain * self.encoded_bytes).checked_div(self.plain_bytes) {
            Some(foreseen) => self.encoded_bytes + foreseen + self.dictionary_bytes,
            None => plain,
        }
    }
}
