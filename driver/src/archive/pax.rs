//! Extended headers: records of the form `<length> <key>=<value>\n`, in which a value may hold any byte.

use std::collections::BTreeMap;

use rustix::fs::Timespec;

const ATTRIBUTE: &[u8] = b"SCHILY.xattr.";
const BILLION: i128 = 1_000_000_000;

#[derive(Debug, Default, PartialEq)]
pub struct Records(BTreeMap<Vec<u8>, Vec<u8>>);

impl Records {
    pub fn set(&mut self, key: &str, value: impl Into<Vec<u8>>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key.as_bytes()).map(Vec::as_slice)
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().map(Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Stores an extended attribute. Its name is escaped, because a record's key ends at the first `=`.
    pub fn set_attribute(&mut self, name: &[u8], value: &[u8]) {
        let escaped = name.iter().flat_map(|byte| match byte {
            b'%' => b"%25",
            b'=' => b"%3D",
            _ => std::slice::from_ref(byte),
        });
        self.0.insert(ATTRIBUTE.iter().chain(escaped).copied().collect(), value.into());
    }

    pub fn attributes(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.0.iter().filter_map(|(key, value)| Some((unescape(key.strip_prefix(ATTRIBUTE)?), value.clone()))).collect()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for (key, value) in &self.0 {
            // The length counts its own digits.
            let (rest, digits) = (key.len() + value.len() + 3, |number: usize| number.to_string().len());
            let length = rest + digits(rest + digits(rest));
            text.extend([format!("{length} ").as_bytes(), key, b"=", value, b"\n"].concat());
        }
        text
    }

    pub fn decode(&mut self, mut text: &[u8]) -> Option<()> {
        while !text.is_empty() {
            let space = text.iter().position(|byte| *byte == b' ')?;
            let (record, rest) = text.split_at_checked(number(&text[..space])?.try_into().ok()?)?;
            let record = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let equals = record.iter().position(|byte| *byte == b'=')?;
            self.0.insert(record[..equals].into(), record[equals + 1..].into());
            text = rest;
        }
        Some(())
    }
}

fn unescape(mut key: &[u8]) -> Vec<u8> {
    let mut name = Vec::new();
    loop {
        let (byte, rest) = match key {
            [b'%', b'2', b'5', rest @ ..] => (b'%', rest),
            [b'%', b'3', b'D', rest @ ..] => (b'=', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return name,
        };
        name.push(byte);
        key = rest;
    }
}

pub fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.parse().ok()
}

pub fn format_time(time: Timespec) -> String {
    let total = i128::from(time.tv_sec) * BILLION + i128::from(time.tv_nsec);
    format!("{}{}.{:09}", if total < 0 { "-" } else { "" }, total.abs() / BILLION, total.abs() % BILLION)
}

pub fn parse_time(text: &[u8]) -> Option<Timespec> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let text = str::from_utf8(text).ok()?;
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let nanoseconds = number(format!("{fraction:0<9.9}").as_bytes())?;
    let total = sign * (i128::from(number(seconds.as_bytes())?) * BILLION + i128::from(nanoseconds));
    Some(Timespec { tv_sec: total.div_euclid(BILLION).try_into().ok()?, tv_nsec: total.rem_euclid(BILLION) as _ })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn any_attribute_survives(name in "[a=%235D\n]{1,12}", value in vec(any::<u8>(), 0..1100)) {
            let (mut written, mut read) = (Records::default(), Records::default());
            written.set_attribute(name.as_bytes(), &value);
            prop_assert!(read.decode(&written.encode()).is_some());
            prop_assert_eq!(read.attributes(), [(name.into_bytes(), value)]);
        }

        #[test]
        fn any_time_survives(tv_sec: i64, tv_nsec in 0..1_000_000_000i64) {
            let time = Timespec { tv_sec, tv_nsec };
            prop_assert_eq!(parse_time(format_time(time).as_bytes()), Some(time));
        }

        #[test]
        fn a_record_with_a_wrong_length_is_refused(length in 0..40usize) {
            let decoded = Records::default().decode(format!("{length} path=name\n").as_bytes());
            prop_assert_eq!(decoded.is_some(), length == 13);
        }
    }
}
