use homelab_api::driver::TrashRow;

use super::*;
use crate::cluster::Absent;

const ANY: OnNode = OnNode { node: None };

fn answers(rows: &[(&str, &str, &str)], silent: &[&str]) -> Answers<TrashRow> {
    let item = |&(node, id, claim): &(&str, &str, &str)| Located {
        node: node.into(),
        row: TrashRow { id: id.into(), claim: Some(claim.into()), ..TrashRow::default() },
    };
    let absent = |node: &&str| Absent { node: node.to_string(), reason: String::new() };
    Answers { items: rows.iter().map(item).collect(), unanswered: silent.iter().map(absent).collect() }
}

fn wanted(text: &str) -> Wanted {
    Wanted::id_or_claim::<TrashRow>(&text.parse().unwrap(), &Scope::Namespace("photos".into())).unwrap()
}

#[test]
fn a_claim_means_its_newest_entry_but_several_are_never_taken_for_one() {
    let rows = [("a", "1-0000000a", "photos/x"), ("a", "2-0000000b", "photos/x"), ("b", "3-0000000c", "music/x")];
    assert_eq!(wanted("x").newest(answers(&rows, &[]), &ANY).unwrap().row.id, "2-0000000b");
    let refusal = wanted("x").one(answers(&rows, &[]), &ANY).unwrap_err().to_string();
    assert!(refusal.contains("--all") && refusal.contains("1-0000000a"), "{refusal}");
    assert_eq!(wanted("3-0000000c").one(answers(&rows, &[]), &ANY).unwrap().node, "b");
}

#[test]
fn matches_on_several_nodes_need_a_node() {
    let rows = [("a", "1-0000000a", "photos/x"), ("b", "2-0000000b", "photos/x")];
    let refusal = wanted("x").newest(answers(&rows, &[]), &ANY).unwrap_err().to_string();
    assert!(refusal.ends_with("on each of a, b; choose one with --node"), "{refusal}");
}

#[test]
fn while_a_node_is_silent_only_an_id_or_a_chosen_node_is_certain() {
    let partial = || answers(&[("a", "1-0000000a", "photos/x")], &["b"]);
    assert!(wanted("x").newest(partial(), &ANY).unwrap_err().to_string().ends_with("add --node a"));
    assert!(wanted("y").newest(partial(), &ANY).unwrap_err().to_string().ends_with("there may be one on b"));
    assert!(wanted("x").newest(partial(), &OnNode { node: Some("a".into()) }).is_ok());
    assert!(wanted("1-0000000a").newest(partial(), &ANY).is_ok());
}

#[test]
fn a_claim_that_looks_like_an_id_is_written_with_its_namespace() {
    assert!(matches!(wanted("1-0000000a"), Wanted::Id(_)));
    assert!(matches!(wanted("photos/1-0000000a"), Wanted::Claim(_)));
}
