//! Encodes a file's columns on every core, while the caller goes on with more rows.
//!
//! - One batch of a file is under way at a time, and every other use of its columns waits for that.
//!   So what a file holds never depends on timing, and neither does what is said of its memory.
//! - All files share one pool of threads. A caller that would wait takes columns itself, so it needs
//!   none of them, and is never held up by another file.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::thread;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Each keeps a compressor of about a mebibyte.
const MAX_THREADS: usize = 8;

/// Waking a thread for less would not repay it.
const BYTES_PER_THREAD: usize = 128 << 10;

/// It leaves a core to the caller. With one core, or if no thread can be started, there is none.
static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let cores: usize = thread::available_parallelism().map_or(1, NonZero::get);
    let threads: NonZero<usize> = NonZero::new((cores - 1).min(MAX_THREADS))?;
    let pool = ThreadPoolBuilder::new().num_threads(threads.get());
    // A panic leaves its column lost, and so comes up again in the file's own thread.
    let pool = pool.thread_name(|_| "columns".into()).panic_handler(drop);
    pool.build().ok()
});

/// Takes the values of one column, many at a time.
pub trait ColumnEncoder: Send + 'static {
    type Batch: Send;

    fn encode(&mut self, batch: Self::Batch);
}

/// The encoders of one file.
pub struct Encoders<E: ColumnEncoder> {
    /// Empty while a batch is under way.
    columns: Vec<Box<E>>,
    under_way: Option<Arc<[Mutex<Task<E>>]>>,
}

enum Task<E: ColumnEncoder> {
    Waiting(Box<E>, E::Batch),
    Done(Box<E>),
    /// The column has gone back to its file, or was lost to a panic.
    Gone,
}

impl<E: ColumnEncoder> Task<E> {
    fn work(&mut self) {
        *self = match std::mem::replace(self, Self::Gone) {
            Self::Waiting(mut column, batch) => {
                column.encode(batch);
                Self::Done(column)
            }
            other => other,
        };
    }

    /// Does the tasks that no other thread is at.
    fn work_on(tasks: &[Mutex<Self>]) {
        for mut task in tasks.iter().filter_map(Mutex::try_lock) {
            task.work();
        }
    }
}

impl<E: ColumnEncoder> Encoders<E> {
    pub fn new(columns: impl IntoIterator<Item = E>) -> Self {
        Self {
            columns: columns.into_iter().map(Box::new).collect(),
            under_way: None,
        }
    }

    /// Begins to encode a batch for each column. Together they hold about so many `bytes`.
    pub fn start(&mut self, batches: impl IntoIterator<Item = E::Batch>, bytes: usize) {
        self.columns();
        let wanted: usize = self.columns.len().min(bytes / BYTES_PER_THREAD);
        let Some(pool) = (wanted > 0).then(|| POOL.as_ref()).flatten() else {
            for (column, batch) in self.columns.iter_mut().zip(batches) {
                column.encode(batch);
            }
            return;
        };
        let tasks = self.columns.drain(..).zip(batches);
        let tasks = tasks.map(|(column, batch)| Mutex::new(Task::Waiting(column, batch)));
        let tasks: &mut Arc<[_]> = self.under_way.insert(tasks.collect());
        for _ in 0..wanted.min(pool.current_num_threads()) {
            let tasks = Arc::clone(tasks);
            pool.spawn(move || Task::work_on(&tasks));
        }
    }

    /// The columns, once they have encoded every batch so far.
    pub fn columns(&mut self) -> &mut [Box<E>] {
        if let Some(tasks) = self.under_way.take() {
            Task::work_on(&tasks);
            for mut task in tasks.iter().map(Mutex::lock) {
                task.work();
                match std::mem::replace(&mut *task, Task::Gone) {
                    Task::Done(column) => self.columns.push(column),
                    _ => panic!("a thread has panicked while it encoded a column"),
                }
            }
        }
        &mut self.columns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Numbers(Vec<usize>);

    impl ColumnEncoder for Numbers {
        type Batch = Option<usize>;

        fn encode(&mut self, batch: Option<usize>) {
            self.0.push(batch.expect("this batch is meant to panic"));
        }
    }

    #[test]
    fn each_column_gets_its_own_batches_in_order_whichever_thread_encodes_them() {
        let mut encoders = Encoders::new((0..7).map(|_| Numbers(Vec::new())));
        for round in 0..300 {
            let batches = (0..7).map(|column| Some(7 * round + column));
            encoders.start(batches, round % 4 * BYTES_PER_THREAD);
        }
        assert_eq!(encoders.columns().len(), 7);
        for (first, column) in encoders.columns().iter().enumerate() {
            assert_eq!(column.0, Vec::from_iter((first..2100).step_by(7)));
        }
    }

    #[test]
    #[should_panic = "panic"]
    fn a_panic_in_any_thread_reaches_the_file() {
        let mut encoders = Encoders::new([Numbers(Vec::new())]);
        encoders.start([None], BYTES_PER_THREAD);
        // The pool most likely takes it meanwhile.
        thread::sleep(std::time::Duration::from_millis(10));
        encoders.columns();
    }
}
