//! Sizes as people read them.

/// The suffixes of Kubernetes's binary quantities, by their power of 1024.
pub const SIZE_UNITS: [&str; 6] = ["", "Ki", "Mi", "Gi", "Ti", "Pi"];

/// Writes a size as a claim does, to one decimal: `1.5Gi`, or `12 bytes`.
pub fn format_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog(1024) as usize).min(SIZE_UNITS.len() - 1);
    let number = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    format!("{}{}", number.trim_end_matches(".0"), if power == 0 { " bytes" } else { SIZE_UNITS[power] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_written_as_in_a_claim() {
        assert_eq!([0, 1536, 10 << 30, u64::MAX].map(format_size), ["0 bytes", "1.5Ki", "10Gi", "16384Pi"]);
    }
}
