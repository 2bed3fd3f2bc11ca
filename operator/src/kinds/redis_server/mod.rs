//! RedisServer: one Redis server.

mod plan;

use homelab_api::{
    ApiKind, ObjectName, Reason,
    kinds::redis_server::{Facts, PORT, RedisServer},
};
use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;

use super::{Pass, Platform, shared::workload};
use crate::runtime::{Halt, Outcome, Reconcile};

const DEFAULT_CLASS: &str = "homelab";

impl Reconcile<Platform> for RedisServer {
    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let (name, owner) = (ObjectName::of(self), pass.owner());
        let host = facts.host.insert(pass.settings().service_host(&name.namespace, &name.name));
        let mut password = None;
        if self.spec.auth {
            let password = password.insert(pass.durable_password(&self.part_name()).await?);
            pass.apply(&plan::secret(self, host, password)).await?;
        }
        if let Some(storage) = &self.spec.persistence {
            pass.apply(&workload::claim(&self.part_name(), storage, DEFAULT_CLASS)).await?;
        }
        pass.apply(&workload::network_policy(&owner, PORT, &self.namespaces(), Vec::new())).await?;
        let deployment = pass.apply(&plan::deployment(self, &owner, password.as_deref())).await?;
        pass.apply(&workload::service(&owner, &name, "redis", PORT, false)).await?;
        if !self.spec.auth {
            pass.remove(&ApiKind::of::<Secret>().named(&self.part_name())).await?;
        }
        rolled_out(&deployment)
    }
}

fn rolled_out(deployment: &DynamicObject) -> Outcome {
    let status = &deployment.data["status"];
    let current = status["observedGeneration"].as_i64() == deployment.metadata.generation;
    if current && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == 1) {
        return Ok(());
    }
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let trouble = conditions.filter(|found| {
        current && (found["type"] == "ReplicaFailure" || found["reason"] == "ProgressDeadlineExceeded")
    });
    let why = trouble.filter_map(|found| found["message"].as_str()).next_back().unwrap_or("its pod is not ready yet");
    Err(Halt::waiting(Reason::Starting, format!("Deployment {}: {why}", ObjectName::of(deployment))))
}
