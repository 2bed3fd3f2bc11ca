//! A volume is reachable from its own node and no other.

use homelab_api::driver::TOPOLOGY_LABEL;
use homelab_proto::csi::Topology;
use uuid::Uuid;

const LABEL_MAX: usize = 63;

pub fn of(node_id: &str) -> Topology {
    Topology { segments: [(TOPOLOGY_LABEL.into(), label(node_id))].into() }
}

pub fn includes(topology: &Topology, node_id: &str) -> bool {
    topology.segments.get(TOPOLOGY_LABEL).is_none_or(|value| *value == label(node_id))
}

/// The value of the node's topology label. A long name is shortened and hashed, because a label holds only 63
/// characters.
fn label(node_id: &str) -> String {
    if node_id.len() <= LABEL_MAX {
        return node_id.into();
    }
    let hash = Uuid::new_v5(&Uuid::NAMESPACE_DNS, node_id.as_bytes()).simple().to_string();
    format!("{}_{hash}", &node_id[..node_id.floor_char_boundary(LABEL_MAX - 1 - hash.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_node_names_get_distinct_labels_that_fit() {
        let stem = "n".repeat(252);
        let (a, b) = (label(&format!("{stem}a")), label(&format!("{stem}b")));
        assert_eq!((a.len(), b.len()), (63, 63));
        assert_ne!(a, b);
        assert_eq!(label("node1"), "node1");
    }
}
