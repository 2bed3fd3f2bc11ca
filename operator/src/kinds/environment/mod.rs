//! Environment: a domain with its storage and shared services.

mod ingress;
mod plan;

use homelab_api::{
    ObjectName, Reason,
    kinds::environment::{Environment, Facts},
};

use super::{Pass, Platform};
use crate::{
    keyring::Contender,
    runtime::{Halt, Outcome, Owner, Progress, Reconcile, readiness},
};

impl Reconcile<Platform> for Environment {
    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        pass.belongs_to(ObjectName::of(self));
        // The class's name is cluster-wide. If another Environment has it, this one's data must not go there.
        let class = async {
            check_name_is_free(self, pass).await?;
            keep_storage_class(self, pass, facts).await
        };
        if let Err(halt) = class.await {
            // The pass ends here, so nothing will look at the gateway. A class that is being replaced is back at once.
            if halt.is_stalled() || facts.gateway.is_none() {
                ingress::note_gateway(facts, &Err(halt.clone()));
            }
            return Err(halt);
        }
        facts.sign_on_url = self.sign_on().map(|(_, subdomain)| format!("https://{}", self.host(subdomain)));

        // No part waits for another, so storage and Postgres work without Istio, Flux or cert-manager.
        let mut progress = Progress::default();
        progress.note(ingress::check_class_counts(self));
        progress.note(ingress::keep_injection(self, pass).await);
        progress.note(pass.apply_or_remove(plan::quota(self)).await);
        progress.note(ingress::keep(self, pass, facts).await);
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
        ingress::remove(self, pass).await?;
        pass.remove(&self.storage_class()).await
    }
}

/// Returns this Environment and the others that are `alike`.
async fn with_rivals(
    environment: &Environment,
    pass: &Pass,
    alike: impl Fn(&Environment) -> bool,
) -> Outcome<Vec<Environment>> {
    pass.follow_all::<Environment>();
    let is_rival = |other: &Environment| alike(other) && ObjectName::of(other) != ObjectName::of(environment);
    let mut all = pass.scan(|other: &Environment| is_rival(other).then(|| other.clone())).await?;
    all.push(environment.clone());
    Ok(all)
}

async fn check_name_is_free(environment: &Environment, pass: &Pass) -> Outcome {
    let (class, mut contenders) = (environment.storage_class(), Vec::new());
    let live = pass.read(&class).await?;
    for other in with_rivals(environment, pass, |other| other.metadata.name == environment.metadata.name).await? {
        let holds = live.as_ref().is_some_and(|live| Owner::of(&other).made(live));
        contenders.push(Contender { holds, rank: ObjectName::rank(&other) });
    }
    // A class that is nobody's goes to whoever adopts it.
    if live.is_some() && !contenders.iter().any(|contender| contender.holds) {
        return Ok(());
    }
    match pass.settle_name(&format!("class/{}", class.object.name), &contenders).await? {
        holder if holder == ObjectName::of(environment) => Ok(()),
        holder => Err(Halt::stalled(Reason::Conflict, format!("{class} belongs to Environment {holder}"))),
    }
}

async fn keep_storage_class(environment: &Environment, pass: &Pass, facts: &mut Facts) -> Outcome {
    let class = plan::storage_class(environment, pass.settings());
    pass.apply(&class).await?;
    facts.storage_class = Some(class.address.object.name);
    let location = plan::storage_location(environment, pass.settings());
    if let Some(old) = facts.storage_location.replace(location.clone()).filter(|old| *old != location) {
        let note = format!("Existing volumes stay in {old}. Claims made from now on look only in {location}");
        pass.announce(Reason::StorageLocationChanged, note, true).await;
    }
    Ok(())
}
