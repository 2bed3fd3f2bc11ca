use homelab_api::{
    kinds::{
        Kind, authentik_client::AuthentikClient, authentik_server::AuthentikServer, environment::Environment,
        generate_secret::GenerateSecret, http_service::HttpService, postgres_cluster::PostgresCluster,
        postgres_database::PostgresDatabase, redis_server::RedisServer,
    },
    summary::Place,
};
use serde_json::{Value, from_value, json};

use super::*;
use crate::status::{report::Usage, text, usage::Readings};

fn ready<K: Kind>(name: &str, spec: Value, mut status: Value) -> Summary {
    let name: ObjectName = name.parse().unwrap();
    let meta = json!({"namespace": name.namespace, "name": name.name, "generation": 1});
    status["observedGeneration"] = json!(1);
    status["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    Summary::of::<K>(&from_value(meta).unwrap(), &json!({"spec": spec, "status": status}))
}

fn object<K: Kind>(name: &str, spec: Value) -> Summary {
    ready::<K>(name, spec, json!({}))
}

fn claim(name: &str, class: &str) -> Summary {
    let name: ObjectName = name.parse().unwrap();
    let meta = from_value(json!({"namespace": name.namespace, "name": name.name})).unwrap();
    let claim = Summary::new(ApiKind::of::<PersistentVolumeClaim>(), Tier::Claim, &meta, State::Ready, Vec::new());
    Summary { class: Some(class.into()), ..claim }
}

fn made_by(kind: &str, name: &str, item: Summary) -> Summary {
    Summary { maker: Some((kind.into(), name.into())), ..item }
}

fn waiting<const N: usize>(reason: Reason, causes: [Cause; N], item: Summary) -> Summary {
    Summary { state: State::Waiting, reason: Some(reason), causes: causes.into(), ..item }
}

fn waiting_for<K: Kind>(name: &str, message: &str) -> Cause {
    Cause::waiting_for(&ApiKind::of::<K>().named(&name.parse().unwrap()), message.into(), &[])
}

fn home() -> Summary {
    ready::<Environment>("home/home", json!({"domain": "lab.test"}), json!({"storageClass": "home-retain"}))
}

fn cluster(status: Value) -> Summary {
    made_by("Environment", "home", ready::<PostgresCluster>("home/pg", json!({"environment": "home"}), status))
}

fn report(items: Vec<Summary>) -> Report {
    build(&Facts { items, ..Facts::default() }, &View::default())
}

#[test]
fn every_object_is_shown_once_and_where_it_belongs() {
    let place = Place { node: "a".into(), path: "/pool/photos/library".into() };
    let items = vec![
        object::<GenerateSecret>("photos/keys", json!({"fields": [{"name": "pin", "value": "hunter2"}]})),
        object::<GenerateSecret>("tools/keys", json!({})),
        Summary { place: Some(place.clone()), ..claim("photos/library", "homelab") },
        claim("films/films", "home-retain"),
        claim("home/pg-pg-0", "home-retain"),
        object::<PostgresDatabase>("photos/db", json!({"cluster": "home/pg"})),
        object::<AuthentikClient>("photos/login", json!({"server": "home/sso"})),
        waiting(
            Reason::NotFound,
            ["no such one".into()],
            object::<HttpService>("photos/old", json!({"environment": "gone/gone"})),
        ),
        made_by("AuthentikServer", "sso", object::<HttpService>("home/sso", json!({"environment": "home"}))),
        object::<AuthentikServer>("home/sso", json!({"environment": "home"})),
        cluster(json!({"version": "17.2 (Debian)"})),
        home(),
    ];
    let volumes = [(place, Usage { used_bytes: 3 << 28, capacity_bytes: 1 << 30 })].into();
    let report = build(
        &Facts { items, readings: Readings { volumes, ..Readings::default() }, problems: vec![] },
        &View::default(),
    );
    let expected = "\
✓ Environment home/home  lab.test
├─ ✓ PostgresCluster pg  PostgreSQL 17.2
│  └─ ✓ Volume pg-pg-0
├─ ✓ AuthentikServer sso
│  └─ ✓ HttpService sso
├─ Namespace films
│  └─ ✓ Volume films
└─ Namespace photos
   ├─ ✓ AuthentikClient login
   ├─ ✓ GenerateSecret keys
   ├─ ✓ PostgresDatabase db
   └─ ✓ Volume library  768 MiB of 1.0 GiB (75%)

In no Environment
├─ Namespace photos
│  └─ … HttpService old
│       Waiting: no such one
└─ Namespace tools
   └─ ✓ GenerateSecret keys

1 of 12 needs attention
";
    assert_eq!(text::render(&report, false), expected);
    assert!(!report.healthy && !json!(report).to_string().contains("hunter2"));
}

#[test]
fn a_cause_is_followed_to_its_root() {
    let message = "PostgresCluster home/pg is not ready: Pod home/pg-0 is starting";
    let chained = waiting_for::<PostgresCluster>("home/pg", message);
    let report = report(vec![
        waiting(Reason::CrdMissing, ["no Istio".into(), "no Flux".into(), chained.clone()], home()),
        waiting(Reason::Starting, ["Pod home/pg-0 is starting".into()], cluster(json!({}))),
        waiting(Reason::NotReady, ["the pool is full".into()], claim("home/pg-pg-0", "home-retain")),
        waiting(Reason::NotReady, [chained], object::<PostgresDatabase>("photos/db", json!({"cluster": "home/pg"}))),
    ]);
    let home = &report.environments[0];
    let root =
        RootCause { object: Some("PersistentVolumeClaim home/pg-pg-0".into()), message: "the pool is full".into() };
    assert_eq!(home.children[1].children[0].cause.as_ref(), Some(&root));
    assert_eq!(home.children[0].cause.as_ref(), Some(&root));
    assert_eq!(home.children[0].children[0].cause, Some(RootCause { object: None, ..root }));
    assert_eq!(home.cause, Some(RootCause { object: None, message: "no Istio; no Flux".into() }));
}

#[test]
fn a_failed_backup_needs_attention_and_an_unused_claim_does_not() {
    let unused = Summary { state: State::Unused, ..claim("home/pg-backups", "home-retain") };
    let with = |backup: Value| report(vec![home(), cluster(json!({"backup": backup})), unused.clone()]);
    assert!(with(json!({})).healthy);
    assert!(with(json!({"lastFailure": "2026-01-01T03:00:00Z", "lastSuccess": "2026-01-02T03:00:00Z"})).healthy);
    let failed = with(json!({"lastFailure": "2026-01-01T03:00:00Z", "message": "disk full"}));
    assert!(!failed.healthy && text::render(&failed, false).contains("Backup failed: disk full"));
}

#[test]
fn a_driver_that_does_not_answer_needs_attention_and_a_lack_of_rights_does_not() {
    let healthy =
        |readings| build(&Facts { items: vec![home()], readings, problems: vec![] }, &View::default()).healthy;
    assert!(!healthy(Readings { problems: vec!["silent".into()], ..Readings::default() }));
    assert!(healthy(Readings { notes: vec!["forbidden".into()], ..Readings::default() }));
}

#[test]
fn labels_and_messages_that_form_a_loop_hide_nothing() {
    let blaming = |name: &str, other: &str| {
        let item = made_by("GenerateSecret", other, object::<GenerateSecret>(&format!("x/{name}"), json!({})));
        waiting(Reason::NotReady, [waiting_for::<GenerateSecret>(&format!("x/{other}"), "not ready")], item)
    };
    assert_eq!(report(vec![blaming("a", "b"), blaming("b", "a")]).other[0].children.len(), 2);
}

#[test]
fn a_message_cannot_drive_the_terminal() {
    let shown = text::render(&report(vec![waiting(Reason::NotReady, ["a\x1b[2J\nb\u{9b}".into()], home())]), false);
    assert!(shown.contains("Waiting: a [2J b \n"), "{shown:?}");
}

#[test]
fn only_the_recorded_causes_are_followed_and_not_the_words_of_a_message() {
    let words = "PostgresCluster home/pg is not ready";
    let database = |status: Value| {
        let conditions = json!([{"type": "Ready", "status": "False", "reason": "OfANewerRelease", "message": words}]);
        let body = json!({"status": {"conditions": conditions, "causes": status}});
        let meta = from_value(json!({"namespace": "photos", "name": "db"})).unwrap();
        let server = waiting(Reason::Crashed, ["it crashed".into()], cluster(json!({})));
        report(vec![Summary::of::<PostgresDatabase>(&meta, &body), server]).other[1].children[0].cause.clone().unwrap()
    };
    assert_eq!(database(Value::Null), RootCause { object: None, message: words.into() });
    assert_eq!(database(json!([waiting_for::<PostgresCluster>("home/pg", words)])).message, "it crashed");
}

#[test]
fn a_namespace_is_shown_alone_with_causes_from_anywhere() {
    let items = vec![
        home(),
        waiting(Reason::Crashed, ["it crashed".into()], cluster(json!({}))),
        object::<HttpService>("films/web", json!({"environment": "home/home"})),
        Summary { place: Some(Place { node: "a".into(), path: "/pool/it".into() }), ..claim("photos/it", "homelab") },
        waiting(
            Reason::NotReady,
            [waiting_for::<PostgresCluster>("home/pg", "not ready")],
            object::<PostgresDatabase>("photos/db", json!({"cluster": "home/pg"})),
        ),
    ];
    let facts = Facts { items, ..Facts::default() };
    let narrowed = |namespace: &str| build(&facts, &View { namespace: Some(namespace.into()), wide: true });
    let expected = "\
✓ Environment home/home  lab.test
└─ Namespace photos
   ├─ … PostgresDatabase db  (NotReady)
   │    Waiting on PostgresCluster home/pg: it crashed
   └─ ✓ Volume it  /pool/it

1 of 2 needs attention
";
    assert_eq!(text::render(&narrowed("photos"), false), expected);
    assert!(narrowed("films").healthy && !narrowed("home").healthy);
    assert!(narrowed("empty").environments.is_empty());
}

#[test]
fn what_stands_on_a_volume_in_doubt_is_not_ticked() {
    let with = |name: &str, state| {
        let mut items = vec![
            home(),
            cluster(json!({})),
            claim("home/pg-pg-0", "home-retain"),
            made_by("PostgresCluster", "pg", claim("home/pg-backups", "home-retain")),
            made_by("Environment", "home", object::<RedisServer>("home/redis", json!({}))),
            made_by("RedisServer", "redis", claim("home/redis-data", "home-retain")),
            claim("homelab/data-homelab-keyring-0", "homelab-keyring"),
            object::<PostgresDatabase>("photos/db", json!({"cluster": "home/pg"})),
            object::<HttpService>("photos/web", json!({"environment": "home/home"})),
        ];
        let claim = items.iter_mut().find(|item| item.name().name == name).unwrap();
        (claim.state, claim.data_in_doubt, claim.causes) = (state, true, vec!["no data".into()]);
        let readings = Readings { namespace: "homelab".into(), ..Readings::default() };
        build(&Facts { items, readings, problems: vec![] }, &View::default())
    };
    fn unticked(nodes: &[Node], state: State) -> Vec<&str> {
        let is_hit = |node: &Node| node.state == Some(state) && node.cause.as_ref().unwrap().message == "no data";
        let each = nodes
            .iter()
            .map(|node| is_hit(node).then_some(&*node.name).into_iter().chain(unticked(&node.children, state)));
        each.flatten().collect()
    }
    for state in [State::Stalled, State::Unknown] {
        assert_eq!(unticked(&with("pg-pg-0", state).environments, state), ["home", "pg", "pg-pg-0", "db"]);
        assert_eq!(unticked(&with("pg-backups", state).environments, state), ["home", "pg", "pg-backups"]);
        assert_eq!(unticked(&with("redis-data", state).environments, state), ["home", "redis", "redis-data"]);
    }
    let unknown = with("pg-pg-0", State::Unknown);
    assert_eq!((unknown.healthy, &*unknown.summary), (false, "The state of 4 of 9 is unknown"));
    assert!(text::render(&unknown, false).starts_with("? Environment home/home"));
    assert_eq!(
        with("data-homelab-keyring-0", State::Stalled).problems,
        ["The keyring cannot keep credentials: no data"]
    );
}
