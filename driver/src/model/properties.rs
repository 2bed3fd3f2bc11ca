//! What must hold for any name, id, quantity or path.

use std::path::{Component, Path};

use proptest::{collection::vec, prelude::*};

use super::*;

/// Generates text that consists mostly of the characters that mean something in a path.
fn text() -> impl Strategy<Value = String> {
    prop_oneof!["[ab./+\\x00\\n]{0,6}", "(\\.homelab|\\.\\.|a|/){0,5}", "[aé😀]{60,260}", ".{0,12}"]
}

fn path() -> impl Strategy<Value = PoolPath> {
    vec("[ab][ab0.-]?", 1..4).prop_map(|names| names.join("/").try_into().unwrap())
}

fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(name) if name.len() <= 255))
        && !path.starts_with(RESERVED)
}

proptest! {
    #[test]
    fn an_accepted_name_is_one_step_down(name in text()) {
        if let Ok(segment) = Segment::parse("name", &name) {
            let path = PoolPath::default().join(&segment);
            prop_assert!(stays_inside(path.as_ref()) && path.names().eq([name.as_str()]));
        }
    }

    #[test]
    fn an_accepted_path_stays_in_its_pool_and_has_one_spelling(text in text()) {
        if let Ok(path) = PoolPath::try_from(text.clone()) {
            prop_assert!(stays_inside(path.as_ref()));
            prop_assert_eq!(Path::new(&text).components().collect::<std::path::PathBuf>().into_os_string(), &*text);
        }
    }

    #[test]
    fn a_sibling_is_a_path_that_no_claim_can_have(parent in path(), name in text(), number in 2..u32::MAX) {
        if let Ok(segment) = Segment::parse("name", &name) {
            let sibling = parent.join(&segment).sibling(number);
            prop_assert!(PoolPath::try_from(sibling.as_str().to_owned()).is_ok());
            prop_assert!(sibling.split().0 == parent && Segment::parse("name", sibling.split().1).is_err());
        }
    }

    #[test]
    fn ancestors_and_descendants_agree_with_the_filesystem(one in path(), other in path()) {
        let is_below = other != one && Path::new(other.as_str()).starts_with(&one);
        prop_assert_eq!(one.descendants().contains(&other), is_below);
        prop_assert_eq!(other.ancestors().any(|above| above == one), is_below);
    }

    #[test]
    fn a_claim_is_read_as_it_is_written(namespace in text(), name in text()) {
        let valid = Segment::parse("", &namespace).is_ok() && Segment::parse("", &name).is_ok();
        let text = format!("{namespace}/{name}");
        prop_assert_eq!(text.parse::<Claim>().ok().map(|claim| claim.to_string()), valid.then_some(text));
    }

    #[test]
    fn an_id_has_one_spelling(path in path(), request in text(), at in 0..60usize, other in "[0-9a-fA-F+{/.-]?") {
        let (volume, snapshot, trash) = (VolumeId::fresh(Key::of(&path)), SnapshotId::of(&request), TrashId::fresh(1_798_186_806_121));
        prop_assert_eq!(volume.to_string().parse().ok(), Some(volume));
        prop_assert_eq!(snapshot.to_string().parse().ok(), Some(snapshot));
        prop_assert_eq!(trash.to_string().parse().ok(), Some(trash));
        for mut text in [volume.to_string(), snapshot.to_string(), trash.to_string()] {
            let at = at % text.len();
            text.replace_range(at..=at, &other);
            let source = Source::try_from(text.clone()).map(String::from);
            let read = source.or_else(|_| text.parse::<TrashId>().map(|id| id.to_string()));
            prop_assert!(read.is_err() || read.is_ok_and(|read| read == text));
        }
    }

    #[test]
    fn a_chosen_size_is_within_the_range(required in -1..i64::MAX, limit in prop_oneof![Just(0), any::<i64>()], floor: u64) {
        let range = SizeRange::new(required, limit);
        prop_assert_eq!(range.is_ok(), required >= 0 && (limit == 0 || limit >= required));
        if let Ok(bytes) = range.and_then(|range| range.at_least(floor, "")) {
            prop_assert!(bytes >= floor && bytes >= required as u64 && (limit == 0 || bytes <= limit as u64));
        }
    }

    #[test]
    fn a_size_is_read_back_to_within_its_rounding(bytes in (10..60u32).prop_flat_map(|bits| 1u64 << bits..2 << bits)) {
        let read = format_size(bytes).parse::<Reserve>().unwrap().of(0);
        prop_assert!(read.abs_diff(bytes) <= bytes / 19, "{} is {read}", format_size(bytes));
    }

    #[test]
    fn a_share_is_never_more_than_the_pool(text in "[0-9.eE+-]{0,5}%", total in 0..1u64 << 52) {
        prop_assert!(text.parse::<Reserve>().ok().is_none_or(|reserve| reserve.of(total) <= total));
    }
}
