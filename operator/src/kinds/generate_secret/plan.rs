//! Which values to keep, set and generate.

use std::collections::BTreeMap;

use homelab_api::{
    Reason,
    kinds::generate_secret::{Encoding, Field, MAX_LENGTH, default_length},
    values::listed,
};
use rand::{Rng, seq::IndexedRandom};

use crate::runtime::{Halt, Outcome};

/// The annotation that asks for new values. Its entries are `field` or `field=anything`, and each rotates its field
/// once, when it first appears.
pub const ROTATE: &str = "homelab.mortenolsen.pro/rotate";
/// The annotation on the Secret that lists the entries which were acted on. It is written together with the values, so
/// a crash cannot make a field rotate twice.
pub const ROTATED: &str = "homelab.mortenolsen.pro/rotated";

fn field_of(entry: &str) -> &str {
    entry.split('=').next().unwrap_or(entry).trim()
}

fn new_entries<'a>(rotate: Option<&'a str>, rotated: Option<&str>) -> impl Iterator<Item = &'a str> {
    listed(rotate).filter(move |entry| !listed(rotated).any(|done| done == *entry))
}

pub fn check(fields: &[Field], rotate: Option<&str>, rotated: Option<&str>) -> Outcome {
    if let Some(field) = fields.iter().find(|field| field.length > MAX_LENGTH) {
        return Err(Halt::stalled(Reason::InvalidSpec, format!("field {} is longer than {MAX_LENGTH}", field.name)));
    }
    let generated = |name: &str| fields.iter().any(|field| *field.name == *name && field.value.is_none());
    match new_entries(rotate, rotated).map(field_of).find(|name| !generated(name)) {
        Some(name) => {
            Err(Halt::stalled(Reason::InvalidSpec, format!("{ROTATE} names {name:?}, which is no generated field")))
        }
        None => Ok(()),
    }
}

pub fn values(
    fields: &[Field],
    mut data: BTreeMap<String, Vec<u8>>,
    rotate: Option<&str>,
    rotated: Option<&str>,
    random: &mut impl Rng,
) -> BTreeMap<String, Vec<u8>> {
    for entry in new_entries(rotate, rotated) {
        data.remove(field_of(entry));
    }
    for field in fields {
        let slot = data.entry(field.name.to_string()).or_default();
        match &field.value {
            Some(value) => *slot = value.clone().into_bytes(),
            None if slot.is_empty() => *slot = generate(field, random),
            None => {}
        }
    }
    data
}

fn generate(field: &Field, random: &mut impl Rng) -> Vec<u8> {
    let allowed = |byte: &u8| match field.encoding {
        Encoding::Base64 => byte.is_ascii_alphanumeric() || b"+/".contains(byte),
        Encoding::Base64url => byte.is_ascii_alphanumeric() || b"-_".contains(byte),
        Encoding::Hex => byte.is_ascii_hexdigit() && !byte.is_ascii_uppercase(),
        Encoding::Utf8 => true,
        Encoding::Numeric => byte.is_ascii_digit(),
    };
    let alphabet: Vec<u8> = (b'!'..=b'~').filter(allowed).collect();
    let length = if field.length == 0 { default_length() } else { field.length };
    // Unlike `choose`, this iterator samples without any bias.
    alphabet.choose_iter(random).into_iter().flatten().copied().take(length).collect()
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng};
    use serde_json::{Value, json};

    use super::*;

    fn fields(spec: Value) -> Vec<Field> {
        serde_json::from_value(spec).unwrap()
    }

    #[test]
    fn each_encoding_draws_evenly_from_its_whole_alphabet() {
        let mut random = StdRng::seed_from_u64(1);
        for (encoding, size) in [("base64", 64), ("base64url", 64), ("hex", 16), ("utf8", 94), ("numeric", 10)] {
            let field = &fields(json!([{"name": "a", "encoding": encoding, "length": 4000}]))[0];
            let mut counts = BTreeMap::<u8, f64>::new();
            (0..100)
                .flat_map(|_| generate(field, &mut random))
                .for_each(|byte| *counts.entry(byte).or_default() += 1.0);
            assert_eq!(counts.len(), size, "{encoding}");
            assert!(counts.keys().all(u8::is_ascii_graphic), "{encoding}");
            // A byte modulo 10 would give about 150 here.
            let expected = 400_000.0 / size as f64;
            let chi_squared: f64 = counts.values().map(|count| (count - expected).powi(2) / expected).sum();
            assert!(chi_squared < 30.0 + 1.5 * size as f64, "{encoding}: {chi_squared}");
        }
    }

    #[test]
    fn only_missing_fixed_and_newly_rotated_values_change() {
        let spec = fields(
            json!([{"name": "kept"}, {"name": "done"}, {"name": "turn", "length": 5}, {"name": "new", "length": 0}, {"name": "fixed", "value": "x"}]),
        );
        let old = ["kept", "done", "turn", "fixed", "unlisted"].map(|key| (key.to_owned(), b"old".to_vec()));
        let data = values(&spec, old.into(), Some("done=1, turn=2"), Some("done=1,turn=1"), &mut rand::rng());
        let lengths: Vec<_> = data.iter().map(|(key, value)| (key.as_str(), value.len())).collect();
        assert_eq!(lengths, [("done", 3), ("fixed", 1), ("kept", 3), ("new", 32), ("turn", 5), ("unlisted", 3)]);
    }
}
