//! Environment: a domain with its storage and shared services.

mod ingress;
mod plan;
mod types;

pub use types::Environment;
use types::Facts;

use crate::{
    frame::{Contender, Halt, Kind, Outcome, Pass, Progress, crd::Naming, lineage::Owner, readiness},
    types::ObjectName,
};

impl Kind for Environment {
    type Facts = Facts;
    /// `-postgres-cluster` must still fit in a StatefulSet's 52 characters.
    const NAMING: Naming = Naming::Service(35);

    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        pass.belongs_to(ObjectName::of(self));
        // The class's name is cluster-wide. If another Environment has it, this one's data must not go there.
        let class = async {
            self.check_name_is_free(pass).await?;
            self.keep_storage_class(pass, facts).await
        };
        if let Err(halt) = class.await {
            // The pass ends here, so nothing will look at the gateway. A class that is being replaced is back at once.
            if halt.is_stalled() || facts.gateway.is_none() {
                facts.note_gateway(&Err(halt.clone()));
            }
            return Err(halt);
        }
        facts.sign_on_url = self.sign_on().map(|(_, subdomain)| format!("https://{}", self.host(subdomain)));

        // No part waits for another, so storage and Postgres work without Istio, Flux or cert-manager.
        let mut progress = Progress::default();
        progress.note(self.check_class_counts());
        progress.note(self.keep_injection(pass).await);
        progress.note(pass.apply_or_remove(plan::quota(self)).await);
        progress.note(self.keep_ingress(pass, facts).await);
        for (address, service) in plan::services(self) {
            let live = pass.apply_or_remove((address.clone(), service)).await;
            progress.note(live.and_then(|live| live.map_or(Ok(()), |live| readiness(&address, &live))));
        }
        progress.finish()
    }

    fn needs_clean_up(&self) -> bool {
        true
    }

    async fn clean_up(&self, pass: &Pass, _: &Facts) -> Outcome {
        self.remove_ingress(pass).await?;
        pass.remove(&self.storage_class()).await
    }
}

impl Environment {
    /// The Environment that the pass's object refers to, if that object's namespace may use it.
    pub async fn admitting(pass: &Pass, name: &ObjectName) -> Outcome<Self> {
        let (environment, namespace) = (pass.need::<Self>(name).await?, pass.owner().address.object.namespace);
        if !environment.admits(&namespace) {
            let message = format!("Environment {name} does not list {namespace} in its allowedNamespaces");
            return Err(Halt::stalled("NotAllowed", message));
        }
        Ok(environment)
    }

    /// Like [`Environment::admitting`], and the object's children become part of it.
    pub async fn join(pass: &Pass, name: &ObjectName) -> Outcome<Self> {
        Self::admitting(pass, name).await.inspect(|_| pass.belongs_to(name.clone()))
    }

    /// This one, and the others that are `alike`.
    async fn with_rivals(&self, pass: &Pass, alike: impl Fn(&Self) -> bool) -> Outcome<Vec<Self>> {
        pass.follow_all::<Self>();
        let is_rival = |other: &Self| alike(other) && ObjectName::of(other) != ObjectName::of(self);
        let mut all = pass.scan(|other: &Self| is_rival(other).then(|| other.clone())).await?;
        all.push(self.clone());
        Ok(all)
    }

    async fn check_name_is_free(&self, pass: &Pass) -> Outcome {
        let (class, mut contenders) = (self.storage_class(), Vec::new());
        let live = pass.read(&class).await?;
        for other in self.with_rivals(pass, |other| other.metadata.name == self.metadata.name).await? {
            let holds = live.as_ref().is_some_and(|live| Owner::of(&other).made(live));
            contenders.push(Contender { holds, rank: ObjectName::rank(&other) });
        }
        // A class that is nobody's goes to whoever adopts it.
        if live.is_some() && !contenders.iter().any(|contender| contender.holds) {
            return Ok(());
        }
        match pass.contest(&format!("class/{}", class.object.name), &contenders).await? {
            holder if holder == ObjectName::of(self) => Ok(()),
            holder => Err(Halt::stalled("Conflict", format!("{class} belongs to Environment {holder}"))),
        }
    }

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
