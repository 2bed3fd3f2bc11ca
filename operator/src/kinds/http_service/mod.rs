//! HttpService: an HTTPS host name that leads to a Service.

mod plan;
mod types;

use k8s_openapi::api::core::v1::Service;
use kube::{ResourceExt, api::DynamicObject};
use types::Facts;
pub use types::HttpService;

use self::plan::Backend;
use super::{authentik_server::AuthentikServer, environment::Environment};
use crate::{
    frame::{Child, Contender, Halt, Kind, Outcome, Pass, crd::Naming, holds},
    third_party::HTTP_ROUTE,
    types::ObjectName,
};

impl Kind for HttpService {
    type Facts = Facts;
    const NAMING: Naming = Naming::Object(253 - "-destination-rule".len());

    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let claimed = self.claim(pass, facts).await;
        // Rivals go by what this object wants now, so a route for any other name must not stay and carry traffic.
        let outdated = match &claimed {
            Ok((environment, _)) => {
                facts.host.as_ref().is_some_and(|held| *held != environment.host(&self.spec.subdomain))
            }
            Err(halt) => !halt.is_passing(),
        };
        if outdated {
            self.keep_only(pass, &[]).await?;
            facts.host = None;
        }
        let (environment, backend) = claimed?;
        let children = plan::children(self, &environment, &backend, self.port(pass, &backend).await?);
        let mut accepted = Ok(());
        for child in &children {
            let live = pass.apply(child).await?;
            if child.address.kind == HTTP_ROUTE {
                accepted = route_accepted(child, &live);
            }
        }
        facts.host = Some(environment.host(&self.spec.subdomain));
        self.keep_only(pass, &children).await?;
        pass.require(&environment.gateway()).await?;
        accepted
    }
}

impl HttpService {
    /// Checks that this object may have its host name and its destination.
    async fn claim(&self, pass: &Pass, facts: &Facts) -> Outcome<(Environment, Backend)> {
        let environment = Environment::join(pass, &self.spec.environment.resolve(self)).await?;
        let backend = plan::backend(self, &environment, pass.settings())?;
        if let Some(service) = &backend.service
            && let Some(alias) = pass.get::<Service>(service).await?.and_then(|service| service.spec?.external_name)
        {
            // Istio follows such a Service to wherever it points.
            plan::resolve(self, alias.trim_end_matches('.'), &environment, pass.settings())?;
        }
        let (name, host) = (ObjectName::of(self), environment.host(&self.spec.subdomain));

        // The sign-on route is made late, and an app that got there first would receive everyone's passwords.
        let (mut contenders, mut kind) = (self.sign_ons_at(pass, &host).await?, "AuthentikServer");
        if contenders.is_empty() {
            kind = "HttpService";
            let own = Contender { holds: facts.host.as_ref() == Some(&host), rank: ObjectName::rank(self) };
            for rival in self.rivals(pass, &host).await? {
                let (holds, rank) = (rival.holds(&host), ObjectName::rank(&rival));
                if holds && own.holds && own.rank < rank {
                    // Both took it at the same moment, and the other has yet to find out.
                    pass.wake(&rival);
                }
                contenders.push(Contender { holds, rank });
            }
            contenders.push(own);
        }
        match pass.contest(&format!("host/{host}"), &contenders).await? {
            holder if holder == name => Ok((environment, backend)),
            holder => Err(Halt::stalled("Conflict", format!("{host} belongs to {kind} {holder}"))),
        }
    }

    fn holds(&self, host: &str) -> bool {
        self.status.as_ref().is_some_and(|status| status.facts.host.as_deref() == Some(host))
    }

    /// The AuthentikServers that want this host name, and those that an Environment is about to make with it.
    async fn sign_ons_at(&self, pass: &Pass, host: &str) -> Outcome<Vec<Contender>> {
        let subdomain = &self.spec.subdomain;
        let mut wanting = pass
            .scan(|environment: &Environment| {
                let (server, _) = environment.sign_on().filter(|(_, wanted)| *wanted == &**subdomain)?;
                Some(((environment.creation_timestamp(), server), ObjectName::of(environment)))
            })
            .await?;
        let servers = pass.scan(|server: &AuthentikServer| {
            (server.spec.subdomain == *subdomain)
                .then(|| (ObjectName::rank(server), server.spec.environment.resolve(server)))
        });
        wanting.extend(servers.await?);
        wanting.sort();
        let mut contenders: Vec<Contender> = Vec::new();
        for (rank, environment) in wanting {
            // Reading both means hearing when either lets go.
            pass.get::<AuthentikServer>(&rank.1).await?;
            let environment = pass.get::<Environment>(&environment).await?;
            if environment.is_some_and(|it| it.host(subdomain) == host && it.admits(&rank.1.namespace))
                && contenders.iter().all(|earlier| earlier.rank.1 != rank.1)
            {
                let holds = pass.get::<Self>(&rank.1).await?.is_some_and(|route| route.holds(host));
                contenders.push(Contender { holds, rank });
            }
        }
        Ok(contenders)
    }

    /// The other objects that want this host name and would be allowed it.
    async fn rivals(&self, pass: &Pass, host: &str) -> Outcome<Vec<Self>> {
        let similar = |other: &Self| (other.spec.subdomain == self.spec.subdomain).then(|| ObjectName::of(other));
        let mut rivals = Vec::new();
        for name in pass.scan(similar).await?.into_iter().filter(|name| *name != ObjectName::of(self)) {
            let Some(rival) = pass.get::<Self>(&name).await? else { continue };
            let Some(environment) = pass.get::<Environment>(&rival.spec.environment.resolve(&rival)).await? else {
                continue;
            };
            let eligible =
                environment.admits(&name.namespace) && plan::backend(&rival, &environment, pass.settings()).is_ok();
            if eligible && environment.host(&rival.spec.subdomain) == host {
                rivals.push(rival);
            }
        }
        Ok(rivals)
    }

    async fn port(&self, pass: &Pass, backend: &Backend) -> Outcome<u16> {
        let wanted = &self.spec.destination.port;
        match (wanted.number, &backend.service) {
            (Some(number), _) => Ok(number),
            (None, None) => Ok(wanted.protocol.default_port().1),
            (None, Some(name)) => {
                let ports = pass.need::<Service>(name).await?.spec.and_then(|spec| spec.ports).unwrap_or_default();
                plan::pick_port(wanted, name, &ports)
            }
        }
    }

    async fn keep_only(&self, pass: &Pass, wanted: &[Child]) -> Outcome {
        for address in plan::addresses(self) {
            if !wanted.iter().any(|child| child.address == address) {
                pass.remove(&address).await?;
            }
        }
        Ok(())
    }
}

fn route_accepted(route: &Child, live: &DynamicObject) -> Outcome {
    let conditions = &live.data["status"]["parents"][0]["conditions"];
    ["Accepted", "ResolvedRefs"].iter().try_for_each(|goal| holds(goal, &route.address, live, conditions))
}
