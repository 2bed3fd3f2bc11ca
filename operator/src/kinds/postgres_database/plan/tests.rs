use super::*;

pub fn object() -> ObjectName {
    ObjectName::new("photo-album", "my-app")
}

pub fn lineage(id: Option<&str>) -> Lineage {
    Lineage { id: id.map(Into::into), ..Lineage::default() }
}

pub fn mark(id: Option<&str>, oid: Option<u32>) -> Mark {
    Mark {
        homelab_owner: "photo-album/my-app".into(),
        lineage: lineage(id),
        made: oid.map(|oid| format!("1/{oid}")),
        connection_limit: Some(150),
        ..Mark::default()
    }
}

pub fn role(mark: Option<Mark>) -> Option<Role> {
    Some(Role { mark, can_login: true, connection_limit: 150 })
}

pub fn database(oid: u32, mark: Option<Mark>) -> Database {
    Database {
        identity: format!("1/{oid}"),
        mark,
        owned_by_role: true,
        allows_connections: true,
        open_to_public: false,
        is_empty: false,
    }
}

pub fn bare() -> Observed {
    Observed { connections: 480, ..Observed::default() }
}

pub fn settled() -> Observed {
    let mark = Some(mark(Some("old"), Some(7)));
    Observed { role: role(mark.clone()), database: Some(database(7, mark)), ..bare() }
}

fn plan(observed: &Observed, id: &str) -> Vec<Step> {
    provision(&object(), observed, &lineage(Some(id)))
}

#[test]
fn identifiers_are_unique_short_enough_and_not_reserved() {
    let name = |namespace: &str, name: &str| identifier(&ObjectName::new(namespace, name));
    assert_eq!(name("photo-album", "my-app"), "photo-album_my-app");
    assert_ne!(name("a-b", "c"), name("a", "b-c"));
    assert_eq!(name("pg", "app"), "_pg_app");
    let long = "n".repeat(63);
    assert_eq!(name(&long, "one").len(), 63);
    assert_ne!(name(&long, "one"), name(&long, "two"));
    // Stored data is found by this name, so it can never change.
    assert_eq!(name(&long, "one"), format!("{}__26f703b6abc31617", "n".repeat(45)));
}

#[test]
fn an_empty_server_gets_a_role_and_then_a_database() {
    let (create, open) = (Step::CreateRole(mark(None, None)), Step::OpenDatabase(mark(Some("new"), None)));
    assert_eq!(plan(&bare(), "new"), [create, Step::LimitConnections(150), Step::CreateDatabase, open]);
}

#[test]
fn a_settled_database_needs_nothing() {
    assert_eq!(plan(&settled(), "old"), []);
}

#[test]
fn a_half_made_database_is_finished() {
    let closed = Database { allows_connections: false, open_to_public: true, ..database(7, None) };
    let observed = Observed { role: role(Some(mark(None, None))), database: Some(closed), ..bare() };
    assert_eq!(plan(&observed, "new"), [Step::OpenDatabase(mark(Some("new"), None))]);
}

#[test]
fn the_connection_limit_follows_the_server_unless_an_administrator_has_set_one() {
    let first_step = |connections, connection_limit| {
        let role = settled().role.map(|role| Role { connection_limit, ..role });
        plan(&Observed { connections, role, ..settled() }, "old").remove(0)
    };
    assert_eq!(first_step(480, UNLIMITED), Step::LimitConnections(150));
    assert_eq!(first_step(97, 150), Step::LimitConnections(48));
    assert_eq!(first_step(480, 300), Step::MarkRole(Mark { connection_limit: None, ..mark(Some("old"), Some(7)) }));
}

#[test]
fn a_role_is_held_with_its_lineage_and_is_let_in_again() {
    let held = Mark { held: true, ..mark(Some("old"), Some(7)) };
    assert_eq!(hold(&object(), &settled()), [Step::MarkRole(held.clone()), Step::ForbidLogin]);
    let observed = Observed { role: role(Some(held)).map(|role| Role { can_login: false, ..role }), ..settled() };
    assert_eq!(hold(&object(), &observed), []);
    assert_eq!(plan(&observed, "old"), [Step::MarkRole(mark(Some("old"), Some(7))), Step::AllowLogin]);
}

#[test]
fn what_someone_else_made_is_a_conflict_and_is_never_dropped() {
    let foreign_role = Observed { role: role(None), ..bare() };
    let foreign_database =
        Observed { database: Some(Database { owned_by_role: false, ..database(7, None) }), ..bare() };
    for observed in [foreign_role, foreign_database] {
        assert_eq!(check_ownership(&object(), &observed, false).unwrap_err().reason, Reason::Conflict);
        assert_eq!(check_ownership(&object(), &observed, true), Ok(()));
        assert_eq!((removal(&object(), &observed), hold(&object(), &observed)), (vec![], vec![]));
    }
}

#[test]
fn a_database_restored_by_hand_is_used_but_not_dropped() {
    let restored = Observed { database: Some(database(8, Some(mark(Some("old"), Some(7))))), ..settled() };
    assert_eq!(plan(&restored, "old"), [Step::MarkRole(mark(Some("old"), None))]);
    assert_eq!(removal(&object(), &restored), []);
}

#[test]
fn an_app_cannot_claim_that_an_adopted_database_was_made() {
    let forged = Observed { role: role(Some(mark(Some("old"), None))), ..settled() };
    assert_eq!(removal(&object(), &forged), []);
}

#[test]
fn either_mark_proves_the_database() {
    let recommented = Observed { database: Some(database(7, None)), ..settled() };
    assert_eq!(
        removal(&object(), &recommented),
        [Step::DropDatabase, Step::MarkRole(mark(None, None)), Step::DropRole]
    );
    assert_eq!(removal(&object(), &Observed { role: None, ..settled() }), [Step::DropDatabase]);
}
