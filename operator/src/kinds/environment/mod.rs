//! Environment: a domain with its storage and shared services.

mod ingress;
mod plan;
mod types;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use types::Facts;
pub use types::{Environment, RoutingApi};

use crate::{
    frame::{Contender, Halt, Kind, Outcome, Pass, Progress, api, crd::Naming, holds, lineage::Owner, readiness},
    third_party::CLUSTER_ISSUER,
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
        self.check_name_is_free(pass).await?;
        self.keep_storage_class(pass, facts).await?;
        facts.sign_on_url = self.sign_on().map(|(_, subdomain)| format!("https://{}", self.host(subdomain)));

        // No part waits for another, so storage and Postgres work without Istio, Flux or cert-manager.
        let mut progress = Progress::default();
        let namespace = api::of::<Namespace>().cluster_wide(&name.namespace);
        progress.note(pass.label(&namespace, &[("istio-injection", "enabled".into())].into()).await);
        progress.note(pass.apply_or_remove(plan::quota(self)).await);
        self.keep_ingress(pass, &mut progress).await;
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
        for address in ingress::addresses(self) {
            pass.remove(&address).await?;
        }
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

    /// Of two Gateways for one domain on the same pods, Istio silently drops one.
    async fn check_domain_is_free(&self, pass: &Pass) -> Outcome {
        if !self.uses_shared_pods() {
            return Ok(());
        }
        let (domain, mut contenders) = (&self.spec.domain, Vec::new());
        for other in self.with_rivals(pass, |other| other.uses_shared_pods() && other.spec.domain == *domain).await? {
            let holds = pass.read(&other.gateway()).await?.is_some_and(|live| ingress::serves(&live, domain));
            contenders.push(Contender { holds, rank: ObjectName::rank(&other) });
        }
        match pass.contest(&format!("domain/{domain}"), &contenders).await? {
            holder if holder == ObjectName::of(self) => Ok(()),
            holder => {
                let cure = "to share it, name its Gateway in gateway.existing";
                Err(Halt::stalled("Conflict", format!("{domain} belongs to Environment {holder}; {cure}")))
            }
        }
    }

    async fn keep_ingress(&self, pass: &Pass, progress: &mut Progress) {
        let taken = match self.check_domain_is_free(pass).await {
            Err(halt) if halt.is_passing() => {
                progress.note::<()>(Err(halt));
                return;
            }
            checked => progress.note(checked).is_none(),
        };
        let (certificate, gateway) =
            if taken { (None, None) } else { (ingress::certificate(self, &pass.owner()), ingress::gateway(self)) };
        for address in ingress::addresses(self) {
            if !certificate.iter().chain(&gateway).any(|child| child.address == address) {
                progress.note(pass.remove(&address).await);
            }
        }
        if taken {
            return;
        }
        if let Some((certificate, issuer)) = certificate.zip(self.spec.tls.issuer.as_ref()) {
            if let Some(live) = progress.note(pass.apply(&certificate).await) {
                // The issuer's trouble is the cause of the certificate's, so it is the one to report.
                let issuer = CLUSTER_ISSUER.cluster_wide(issuer);
                let issuer_ready = pass.require(&issuer).await.and_then(|live| readiness(&issuer, &live));
                progress.note(issuer_ready.and(readiness(&certificate.address, &live)));
            }
        } else if gateway.is_some() {
            progress.note(pass.require(&api::of::<Secret>().named(&self.tls_secret())).await);
        }
        let live = match &gateway {
            Some(gateway) => pass.apply(gateway).await,
            None => pass.require(&self.gateway()).await,
        };
        // Istio's own Gateway has no status.
        if let Some(live) = progress.note(live).filter(|_| self.spec.gateway.api == RoutingApi::GatewayApi) {
            progress.note(holds("Programmed", &self.gateway(), &live, &live.data["status"]["conditions"]));
        }
        progress.note(pass.apply_or_remove(ingress::redirect(self)).await);
    }
}
