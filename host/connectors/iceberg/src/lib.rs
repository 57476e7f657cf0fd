//! The sink that appends to Iceberg tables, as an encoder and a committer of `flumewasm_landing`.
//!
//! ```text
//! claim → data files → manifest → give up the claim → intent → snapshot and counter → expiry
//! ```
//!
//! - Files are written under final, unique names. No reader sees them until a snapshot lists them.
//! - An intent has a number and a token. Its snapshot and a table property with both are committed
//!   together, so the property says whether it was published, whatever has since been compacted or
//!   expired. It is taken for published only where its token is found.
//! - An intent needs nothing from the agent that sealed it. Any agent may perform it, and several
//!   may do so at once.
//! - No file is deleted unless the table's own history proves that nothing lists it.
//! - A fault of one table holds back only its own events.

mod append;
mod claim;
mod committer;
mod completeness;
mod connector;
mod counters;
mod creation;
mod definition;
mod encoder;
mod expiry;
mod intent;
mod layout;
mod ledger;
mod place;
mod preview;
mod publication;
mod sealing;
pub mod settings;
mod staged;
mod tables;
#[cfg(test)]
mod tests;
