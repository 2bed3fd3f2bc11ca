//! HttpService: an HTTPS host name that leads to a Service.

mod plan;
mod types;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use kube::ResourceExt;
pub use types::HttpService;
use types::{Facts, Port};

use super::{authentik_server::AuthentikServer, environment::Environment};
use crate::{
    frame::{Contender, Halt, Kind, Outcome, Pass, Progress, crd::Naming},
    routing::{self, Backend, Gateway},
    types::ObjectName,
};

impl Kind for HttpService {
    type Facts = Facts;
    const NAMING: Naming = Naming::Object(253 - "-destination-rule".len());

    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let claimed = self.claim(pass, facts).await;
        // Rivals go by what this object wants now, so a route for any other name must not stay and carry traffic.
        let outdated = match &claimed {
            Ok((environment, ..)) => {
                facts.host.as_ref().is_some_and(|held| *held != environment.host(&self.spec.subdomain))
            }
            Err(halt) => !halt.is_passing(),
        };
        if outdated {
            routing::remove_route(pass, &ObjectName::of(self)).await?;
            facts.host = None;
        }
        let (environment, backend, alias) = claimed?;
        let (host, wanted) = (environment.host(&self.spec.subdomain), &self.spec.destination.port);
        let gateway = Gateway::of(pass, environment.site(pass.settings())).await?;
        let found = self.port(pass, &gateway, &backend, alias.as_ref()).await;
        // Where the port's number is known, the route is made all the same, and works the moment the backend does.
        let number = wanted.number.or(backend.service.is_none().then_some(wanted.protocol.default_port().1));
        let port = match &found {
            Err(halt) if halt.is_passing() => Err(halt.clone()),
            found => found.clone().or_else(|halt| number.map(numbered).ok_or(halt)),
        };
        let accepted = gateway.apply_route(pass, &plan::route(self, &environment, backend, alias, port?)).await?;
        facts.host = Some(host.clone());
        let causes = Progress::join([found.map(drop), environment.check_serves(&host)]);
        match accepted {
            // While the backend or the gateway is in trouble, the gateway's verdict on the route would only repeat that.
            Err(halt) if halt.is_stalled() => Progress::join([Err(halt), causes]),
            accepted => causes.and(accepted),
        }
    }
}

impl HttpService {
    /// Checks that this object may have its host name and its destination. The last result is where the destination
    /// leads, if it is an ExternalName Service.
    async fn claim(&self, pass: &Pass, facts: &Facts) -> Outcome<(Environment, Backend, Option<Backend>)> {
        let environment = Environment::join(pass, &self.spec.environment.resolve(self)).await?;
        let backend = plan::backend(self, &environment, pass.settings())?;
        // Istio follows an ExternalName Service to wherever it points.
        let service = match &backend.service {
            Some(name) => pass.get::<Service>(name).await?,
            None => None,
        };
        let alias = service.and_then(|service| service.spec?.external_name);
        let alias = alias.map(|host| plan::resolve(self, host.trim_end_matches('.'), &environment, pass.settings()));
        let alias = alias.transpose()?;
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
            holder if holder == name => Ok((environment, backend, alias)),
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

    /// The backend's port, once it is known to exist.
    async fn port(
        &self,
        pass: &Pass,
        gateway: &Gateway,
        backend: &Backend,
        alias: Option<&Backend>,
    ) -> Outcome<ServicePort> {
        let wanted = &self.spec.destination.port;
        let Some(name) = &backend.service else {
            let port = numbered(wanted.number.unwrap_or(wanted.protocol.default_port().1));
            return gateway.check_outside_host(pass, &backend.host, port.port).await.map(|()| port);
        };
        let spec = pass.need::<Service>(name).await?.spec.unwrap_or_default();
        let ports = spec.ports.unwrap_or_default();
        let Some(target) = alias else { return plan::pick_port(wanted, name, &ports) };
        // An ExternalName Service need not list its ports. The host that it stands for must have this one.
        let port =
            wanted.number.map_or_else(|| plan::pick_port(wanted, name, &ports), |number| Ok(numbered(number)))?;
        match &target.service {
            Some(target) => {
                let spec = pass.need::<Service>(target).await?.spec.unwrap_or_default();
                let same = Port { number: port.port.try_into().ok(), ..Port::default() };
                plan::pick_port(&same, target, &spec.ports.unwrap_or_default())?;
            }
            None => gateway.check_outside_host(pass, &target.host, port.port).await?,
        }
        Ok(port)
    }
}

fn numbered(number: u16) -> ServicePort {
    ServicePort { port: number.into(), ..ServicePort::default() }
}
