//! A pod and all its claims end up on one node that can serve them.

use std::fs;

use homelab_api::labels::SELECTED_NODE;

use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn claims_without_data_follow_the_claim_that_has_some() {
    let namespace = Namespace::create("together");
    std::thread::scope(|scope| {
        scope.spawn(|| leave_data(&namespace, "photos", "node2", "echo precious >note"));
        // This one leaves an empty folder on the other node.
        leave_data(&namespace, "config", "node1", "true");
    });
    for (name, class) in
        [("photos", "homelab"), ("cache", "homelab-scratch"), ("config", "homelab"), ("new", "homelab")]
    {
        namespace.apply(&claim(name, class, "1Gi"));
    }
    assert_eq!(start(&namespace, &preferring("node1", pod_with(&["cache", "config", "new", "photos"]))), "node2");
    assert_eq!(namespace.exec("app", &["cat", "/photos/note"]).unwrap(), "precious");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn data_of_one_pod_on_two_nodes_is_reported_with_a_cure_that_works() {
    let user = User::new(Namespace::create("apart"));
    let namespace = &user.namespace;
    std::thread::scope(|scope| {
        scope.spawn(|| leave_data(namespace, "one", "node1", "echo first >note"));
        leave_data(namespace, "two", "node2", "echo second >note");
    });
    ["one", "two"].into_iter().for_each(|name| namespace.apply(&claim(name, "homelab", "1Gi")));
    namespace.apply(&pod_with(&["one", "two"]));
    let cause = user.await_cause("one", "apart/one, whose data is on node node1, and apart/two, whose data is on node");
    user.run(&cause[cause.find("kubectl homelab export").unwrap()..]);
    namespace.await_ready("pod/app");
    assert_eq!(namespace.exec("app", &["cat", "/one/note", "/two/note"]).unwrap(), "first\nsecond");
    assert_eq!(fs::read_to_string(pool_path("node1", "apart/one/note")).unwrap(), "first\n");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_claim_that_has_selected_a_node_which_is_gone_is_placed_again() {
    let user = User::new(Namespace::create("misplaced"));
    let mut misplaced = claim("data", "homelab", "1Gi");
    misplaced["metadata"]["annotations"] = json!({SELECTED_NODE: "a-former-node"});
    user.namespace.apply(&misplaced);
    user.namespace.apply(&on_node("no-such-node", pod_with(&["data"])));
    user.await_cause("data", "no node can take misplaced/data together with its pod: node1 is not open to pod app");
    user.namespace.delete("pod/app");
    assert_eq!(start(&user.namespace, &on_node("node2", pod_with(&["data"]))), "node2");
}
