//! What the driver, the operator and the command line agree on. Nothing here does I/O.

pub mod driver;
