use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn values_change_only_when_asked() {
    let namespace = Namespace::create("generated");
    let apply = |fields: Value| {
        namespace.apply(&resource("GenerateSecret", "keys", json!({"fields": fields})));
        namespace.await_ready("generatesecret/keys");
        namespace.secret("keys")
    };
    let first =
        apply(json!([{"name": "a"}, {"name": "b", "encoding": "hex", "length": 7}, {"name": "user", "value": "one"}]));
    let second =
        apply(json!([{"name": "a", "length": 99}, {"name": "c", "length": 0}, {"name": "user", "value": "two"}]));
    assert_eq!((&second["a"], &second["b"], second["b"].len()), (&first["a"], &first["b"], 7));
    assert_eq!((second["c"].len(), &*second["user"]), (32, "two"));

    namespace.patch("secret/keys", json!({"data": {"c": null}, "stringData": {"user": "edited"}}));
    becomes("two", || namespace.secret("keys")["user"].clone());
    let mut last = namespace.secret("keys");
    assert_eq!((&last["a"], last["c"].len()), (&first["a"], 32));

    for entry in ["a", "a=again"] {
        namespace.annotate("generatesecret/keys", "rotate", entry);
        becomes(true, || namespace.secret("keys")["a"] != last["a"]);
        let rotated = namespace.secret("keys");
        assert_eq!((rotated["a"].len(), &rotated["c"]), (99, &last["c"]));
        last = rotated;
    }
    // Another pass with the same annotation.
    assert_eq!(apply(json!([{"name": "a"}, {"name": "user", "value": "two"}])), last);
    assert_eq!(apply(json!([{"name": "user", "value": "two"}])), last);
    namespace.annotate("generatesecret/keys", "rotate", "user");
    assert_has(&namespace.await_stalled("generatesecret/keys", "InvalidSpec"), "no generated field");
    namespace.delete("generatesecret/keys");
    namespace.await_gone("secret/keys");
}
