//! The engine behind every sink that lands files, be they loose or part of a table.
//!
//! ```text
//! event → Encoder → open file → Committer::seal → intent → Committer::commit → marker
//! ```
//!
//! A sink is a [`Landing`] of an [`Encoder`] and a [`Committer`]. The engine keeps one open file
//! for each of the encoder's keys, within the [`Limits`]. A "file" is whatever one intent
//! publishes, so it may be a directory, such as a delta of a transactional table.
//!
//! - A file is visible only when it is whole, and it is never empty.
//! - A directory is noted before a temporary is made in it, and forgotten only when none is left.
//!   So recovery finds every temporary of this sink, and it touches no other.
//! - A file that meets an error is thrown away, and its events are written again from the channel.
//! - Memory does not grow with the events in a file, until its intent is reported.
//!
//! A sink may fill many tables. One table's events then hold back no other's files or markers.
//! [`tables`] has what the encoders of such sinks share. Their committer may also
//! [gather](Committer::GATHERS) all the files of a table into one intent.
//!
//! What follows an error of the encoder or the committer depends on its scope:
//!
//! | Scope | What follows |
//! |---|---|
//! | `Event` | The event becomes a dead letter. |
//! | `Partition` | The file is aborted. Its events, and the batch's others with its key, are deferred. If the error is permanent, they become dead letters. |
//! | `Table` | The same, but its events always wait. |
//! | any other | The sink fails, and its runner restarts it. |

mod committer;
mod completion;
mod deferred;
mod directories;
mod encoder;
mod engine;
mod files;
mod frontier;
mod gathered;
mod group;
mod inherited;
mod notes;
mod numbers;
mod open_files;
mod registration;
mod rename;
mod shelf;
mod sync;
pub mod tables;
mod temporary;
mod upload;
mod watermark;
mod writer;

pub use committer::{Committer, fails_sink, in_parallel_until_sink_fails, until_sink_fails};
pub use completion::{Completion, Marking};
pub use directories::Directories;
pub use encoder::{Admission, Encoder};
pub use engine::{Landing, Round};
pub use files::{FileCommitter, FilePath, StagedFile};
pub use notes::TablePartition;
pub use open_files::Limits;
pub use registration::Registrar;
pub use rename::{Found, Rename, Renamed};
pub use sync::{in_parallel, sync_names};
pub use temporary::Temporary;
pub use upload::{Completing, probe_bucket};
