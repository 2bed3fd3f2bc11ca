//! Environment: a domain with its storage and shared services.

mod plan;
mod types;

use k8s_openapi::api::core::v1::Namespace;
pub use types::Environment;
use types::Facts;

use crate::{
    frame::{Kind, Outcome, Pass, Progress, api, crd::Naming},
    types::ObjectName,
};

impl Kind for Environment {
    type Facts = Facts;
    /// `-postgres-cluster` must still fit in a StatefulSet's 52 characters.
    const NAMING: Naming = Naming::Service(35);

    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let name = ObjectName::of(self);
        pass.belongs_to(name.clone());
        // The class's name is cluster-wide. If another Environment has it, this one's data must not go there.
        self.keep_storage_class(pass, facts).await?;
        let mut progress = Progress::default();
        let namespace = api::of::<Namespace>().cluster_wide(&name.namespace);
        progress.note(pass.label(&namespace, &[("istio-injection", "enabled".into())].into()).await);
        progress.note(pass.apply_and_await(&plan::postgres_cluster(self)).await);
        progress.finish()
    }

    fn needs_clean_up(&self) -> bool {
        true
    }

    async fn clean_up(&self, pass: &Pass, _: &Facts) -> Outcome {
        pass.remove(&self.storage_class()).await
    }
}

impl Environment {
    async fn keep_storage_class(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let class = plan::storage_class(self, pass.settings());
        pass.apply(&class).await?;
        facts.storage_class = Some(class.address.object.name);
        let location = self.storage_location(pass.settings());
        if let Some(old) = facts.storage_location.replace(location.clone()).filter(|old| *old != location) {
            let note = format!("Existing volumes stay in {old}. Claims made from now on look only in {location}");
            pass.announce("StorageLocationChanged", note, true).await;
        }
        Ok(())
    }
}
