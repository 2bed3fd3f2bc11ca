//! Requested sizes.

use crate::error::{Error, Result};

const DEFAULT_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default)]
pub struct SizeRange {
    at_least: Option<u64>,
    at_most: Option<u64>,
}

impl SizeRange {
    /// Zero leaves a bound open.
    pub fn new(required: i64, limit: i64) -> Result<Self> {
        let bound = |bytes: i64| match u64::try_from(bytes) {
            Ok(bytes) => Ok((bytes > 0).then_some(bytes)),
            Err(_) => Err(Error::Invalid(format!("a size cannot be negative: {bytes}"))),
        };
        let range = Self { at_least: bound(required)?, at_most: bound(limit)? };
        if !range.contains(range.choose()) {
            return Err(Error::Invalid(format!("the required {required} bytes exceed the limit of {limit}")));
        }
        Ok(range)
    }

    pub fn choose(self) -> u64 {
        self.at_least.unwrap_or(DEFAULT_BYTES.min(self.at_most.unwrap_or(u64::MAX)))
    }

    pub fn contains(self, bytes: u64) -> bool {
        self.at_least.is_none_or(|least| bytes >= least) && self.at_most.is_none_or(|most| bytes <= most)
    }
}
