use super::*;

fn object() -> ObjectName {
    ObjectName::new("photo-album", "my-app")
}

fn mark(id: Option<&str>, oid: Option<u32>) -> Mark {
    Mark {
        homelab_owner: "photo-album/my-app".into(),
        id: id.map(Into::into),
        made: oid.map(|oid| format!("1/{oid}")),
        ..Mark::default()
    }
}

fn role(mark: Option<Mark>) -> Option<Role> {
    Some(Role { mark, can_login: true })
}

fn database(oid: u32, mark: Option<Mark>) -> Database {
    Database {
        identity: format!("1/{oid}"),
        mark,
        owned_by_role: true,
        allows_connections: true,
        open_to_public: false,
    }
}

fn settled() -> Observed {
    let mark = Some(mark(Some("old"), Some(7)));
    Observed { role: role(mark.clone()), database: Some(database(7, mark)) }
}

fn plan(observed: &Observed, adjust: impl FnOnce(&mut Wanted)) -> Outcome<Plan> {
    let object = object();
    let mut wanted = Wanted {
        object: &object,
        known_id: None,
        acknowledged: None,
        may_adopt: false,
        fresh_id: "new",
        restore: None,
        restored: None,
    };
    adjust(&mut wanted);
    provision(&wanted, observed)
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
    let steps =
        vec![Step::CreateRole(mark(None, None)), Step::CreateDatabase, Step::OpenDatabase(mark(Some("new"), None))];
    assert_eq!(plan(&Observed::default(), |_| ()), Ok(Plan { steps, id: "new".into(), restored: None }));
}

#[test]
fn a_settled_database_needs_nothing() {
    assert_eq!(plan(&settled(), |_| ()), Ok(Plan { steps: vec![], id: "old".into(), restored: None }));
}

#[test]
fn a_half_made_database_is_finished() {
    let closed = Database { allows_connections: false, open_to_public: true, ..database(7, None) };
    let observed = Observed { role: role(Some(mark(None, None))), database: Some(closed) };
    assert_eq!(plan(&observed, |_| ()).unwrap().steps, [Step::OpenDatabase(mark(Some("new"), None))]);
}

#[test]
fn a_vanished_database_needs_its_own_id_acknowledged() {
    let dropped = Observed { database: None, ..settled() };
    assert_eq!(plan(&dropped, |_| ()).unwrap_err().reason, Reason::DatabaseVanished);
    assert_eq!(
        plan(&dropped, |wanted| wanted.acknowledged = Some("older")).unwrap_err().reason,
        Reason::DatabaseVanished
    );
    assert_eq!(plan(&dropped, |wanted| wanted.acknowledged = Some("old")).unwrap().id, "new");
    let wiped = plan(&Observed::default(), |wanted| wanted.known_id = Some("old"));
    assert_eq!(wiped.unwrap_err().reason, Reason::DatabaseVanished);
}

#[test]
fn only_a_restore_that_was_not_yet_carried_out_replaces_a_vanished_database() {
    let done = Mark { restored: Some("first".into()), ..mark(Some("old"), Some(7)) };
    let dropped = Observed { role: role(Some(done)), database: None };
    assert_eq!(plan(&dropped, |wanted| wanted.restore = Some("first")).unwrap_err().reason, Reason::DatabaseVanished);
    let again = plan(&dropped, |wanted| wanted.restore = Some("second")).unwrap();
    assert_eq!((again.steps.contains(&Step::CreateDatabase), again.restored), (true, None));
}

#[test]
fn what_someone_else_made_is_a_conflict_and_is_never_dropped() {
    let foreign_role = Observed { role: role(None), database: None };
    let foreign_database =
        Observed { role: None, database: Some(Database { owned_by_role: false, ..database(7, None) }) };
    for observed in [foreign_role, foreign_database] {
        assert_eq!(plan(&observed, |_| ()).unwrap_err().reason, Reason::Conflict);
        assert!(plan(&observed, |wanted| wanted.may_adopt = true).is_ok());
        assert_eq!(removal(&object(), &observed), []);
    }
}

#[test]
fn a_database_restored_by_hand_is_used_but_not_dropped() {
    let restored = Observed { database: Some(database(8, Some(mark(Some("old"), Some(7))))), ..settled() };
    assert_eq!(plan(&restored, |_| ()).unwrap().steps, [Step::MarkRole(mark(Some("old"), None))]);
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
