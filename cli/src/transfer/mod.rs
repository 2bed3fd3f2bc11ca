//! The user's end of an export or an import: a file, or a standard stream.

mod archive_end;
mod destination;
mod source;

pub use archive_end::ArchiveEnd;
pub use destination::DestinationArgs;
pub use source::SourceArgs;
