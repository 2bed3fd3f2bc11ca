//! The size that a request asks for, and the free space that a pool must keep.

use std::{path::PathBuf, str::FromStr};

use homelab_api::driver::SIZE_UNITS;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const DEFAULT_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default)]
pub struct SizeRange {
    at_least: Option<u64>,
    at_most: Option<u64>,
}

impl SizeRange {
    /// Checks the bounds of a request. A bound of zero means that there is none.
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

    /// Chooses the size of a volume that cannot be smaller than `floor`. `why` explains that in the error.
    pub fn at_least(self, floor: u64, why: &str) -> Result<u64> {
        let bytes = self.choose().max(floor);
        if self.contains(bytes) {
            Ok(bytes)
        } else {
            Err(Error::BadSize(format!("the size must be at least {floor} bytes, {why}")))
        }
    }

    /// The size that was asked for, if one was.
    pub fn required(self) -> Option<u64> {
        self.at_least
    }

    pub fn contains(self, bytes: u64) -> bool {
        self.at_least.is_none_or(|least| bytes >= least) && self.at_most.is_none_or(|most| bytes <= most)
    }
}

/// Free space to keep, in one pool or in all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reserve {
    #[serde(skip)]
    pub pool: Option<PathBuf>,
    bytes: f64,
    share: f64,
}

impl Reserve {
    pub fn of(&self, total: u64) -> u64 {
        (self.bytes + self.share * total as f64) as u64
    }
}

impl FromStr for Reserve {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (pool, amount) = text.rsplit_once('=').map_or((None, text), |(pool, amount)| (Some(pool.into()), amount));
        let digits = amount.trim_end_matches(|c: char| !c.is_ascii_digit());
        let number = digits.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        let unit = &amount[digits.len()..];
        match (number, SIZE_UNITS.iter().position(|known| *known == unit)) {
            (Some(number), Some(power)) => Ok(Self { pool, bytes: number * (1u64 << (10 * power)) as f64, share: 0.0 }),
            (Some(percent @ ..100.0), None) if unit == "%" => Ok(Self { pool, bytes: 0.0, share: percent / 100.0 }),
            _ => Err("expected a size such as 512Mi or 1.5Gi, or a percentage below 100%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserve_is_a_size_or_a_share() {
        let of_1000 = |text: &str| text.parse::<Reserve>().ok().map(|reserve| reserve.of(1000));
        assert_eq!(["0", "1.5Ki", "/a=b=2Mi", "10%"].map(of_1000), [0, 1536, 2 << 20, 100].map(Some));
        assert_eq!(["", "Gi", "1GB", "-1", "100%", "1 Gi"].map(of_1000), [None; 6]);
    }
}
