//! Finding a PostgresCluster, and the way to its running server.

use homelab_api::{
    ObjectName, Reason,
    kinds::postgres_cluster::{PORT, PostgresCluster, meanings},
};
use k8s_openapi::api::core::v1::{Pod, Secret};

use crate::{
    clients::postgres::{Login, Server, Tls},
    kinds::Pass,
    runtime::{Halt, Outcome, secret::Values},
};

pub const ADMIN_DATABASE: &str = "postgres";
/// The exit code with which the start script refuses the data.
const REFUSED: i32 = 78;

/// Fetches the cluster that a ref means. If there is none, the halt's reason is `NotFound`.
pub async fn find(pass: &Pass, name: &ObjectName) -> Outcome<PostgresCluster> {
    let [first, second] = meanings(name);
    for name in [&first, &second] {
        if let Some(cluster) = pass.get(name).await? {
            return Ok(cluster);
        }
    }
    Err(Halt::waiting(Reason::NotFound, format!("neither PostgresCluster {first} nor {second} exists")))
}

/// Waits until the cluster is Ready, and returns its server to an object that depends on it.
pub async fn open(cluster: &PostgresCluster, pass: &Pass) -> Outcome<Server> {
    pass.need_ready::<PostgresCluster>(&ObjectName::of(cluster)).await?;
    server(cluster, pass).await.map_err(Halt::for_dependent)
}

/// How to reach the running server. The operator uses the pod's address, which needs neither the cluster's DNS
/// nor its Service network.
pub async fn server(cluster: &PostgresCluster, pass: &Pass) -> Outcome<Server> {
    let name = ObjectName::of(cluster);
    let secret = Values::from(pass.need::<Secret>(&name).await?);
    Ok(Server {
        host: pass.settings().service_host(&name.namespace, &name.name),
        port: PORT,
        tls: Tls::Disable,
        address: address_of(&pass.need(&cluster.pod()).await?)?,
        admin: Login {
            user: secret.required("username")?.into(),
            password: secret.required("password")?.into(),
            database: ADMIN_DATABASE.into(),
        },
    })
}

/// The pod's address, if it takes connections.
pub fn address_of(pod: &Pod) -> Outcome<String> {
    let name = ObjectName::of(pod);
    let status = pod.status.clone().unwrap_or_default();
    let container = status.container_statuses.iter().flatten().next();
    if pod.metadata.deletion_timestamp.is_some() {
        return Err(Halt::waiting(Reason::Restarting, format!("Pod {name} is shutting down")));
    }
    if let (Some(true), Some(address)) = (container.map(|container| container.ready), status.pod_ip) {
        return Ok(address);
    }
    let states = container.into_iter().flat_map(|container| [&container.state, &container.last_state]).flatten();
    if let Some(exit) = states.filter_map(|state| state.terminated.as_ref()).next().filter(|exit| exit.exit_code != 0) {
        let message = exit.message.as_deref().unwrap_or_default().trim();
        return Err(match exit.exit_code {
            REFUSED => Halt::stalled(Reason::IncompatibleData, message),
            code => {
                let last_line = message.lines().next_back().or(exit.reason.as_deref()).unwrap_or_default();
                Halt::waiting(Reason::Crashed, format!("Pod {name} exited with code {code}: {last_line}"))
            }
        });
    }
    let waiting = container.and_then(|container| container.state.as_ref()?.waiting.as_ref()?.message.clone());
    let unscheduled =
        status.conditions.into_iter().flatten().find(|found| found.type_ == "PodScheduled" && found.status == "False");
    Err(match waiting.or(unscheduled.and_then(|condition| condition.message)) {
        Some(why) => Halt::waiting(Reason::Starting, format!("Pod {name} cannot start yet: {why}")),
        None => Halt::waiting(Reason::Starting, format!("Pod {name} is starting")),
    })
}
