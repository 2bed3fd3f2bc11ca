//! HttpService: an HTTPS host name that leads to a Service.

mod plan;

use homelab_api::{
    ObjectName, Reason,
    kinds::{
        authentik_server::AuthentikServer,
        environment::Environment,
        http_service::{Facts, HttpService, Port},
    },
};
use k8s_openapi::api::core::v1::{Service, ServicePort};
use kube::ResourceExt;

use super::{Pass, Platform, shared::environments};
use crate::{
    keyring::Contender,
    routing::{self, Backend, Gateway},
    runtime::{Halt, Outcome, Progress, Reconcile},
};

/// The most ExternalName Services that may lie between a route and its destination.
const MOST_ALIASES: usize = 8;

impl Reconcile<Platform> for HttpService {
    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let claimed = claim(self, pass, facts).await;
        // Other HttpServices judge this one by the name that it wants now. A route for any other name must go, or it
        // would carry traffic for a name that another can take.
        let outdated = match &claimed {
            Ok((environment, ..)) => {
                facts.host.as_ref().is_some_and(|held| *held != environment.host(&self.spec.subdomain))
            }
            Err(halt) => !halt.is_transient(),
        };
        if outdated {
            routing::remove_route(pass, &ObjectName::of(self)).await?;
            facts.host = None;
        }
        let (environment, backend, alias) = claimed?;
        let (host, wanted) = (environment.host(&self.spec.subdomain), &self.spec.destination.port);
        let gateway = Gateway::of(pass, pass.settings().site(&environment)).await?;
        let found = find_port(self, pass, &gateway, &backend, alias.as_ref()).await;
        // Where the port's number is known, the route is made all the same, and works the moment the backend does.
        let number = if backend.service.is_some() { wanted.number } else { Some(outside_port(wanted)) };
        let port = match &found {
            Err(halt) if halt.is_transient() => Err(halt.clone()),
            found => found.clone().or_else(|halt| number.map(numbered).ok_or(halt)),
        };
        let accepted = gateway.apply_route(pass, &plan::route(self, &environment, backend, alias, port?)).await?;
        facts.host = Some(host.clone());
        let causes = Progress::join([found.map(drop), plan::check_serves(&environment, &host)]);
        match accepted {
            // While the backend or the gateway is in trouble, the gateway's verdict on the route would only repeat that.
            Err(halt) if halt.is_stalled() => Progress::join([Err(halt), causes]),
            accepted => causes.and(accepted),
        }
    }
}

/// Checks that this object may have its host name and its destination. The last result is where the destination
/// leads, if it is an ExternalName Service.
async fn claim(object: &HttpService, pass: &Pass, facts: &Facts) -> Outcome<(Environment, Backend, Option<Backend>)> {
    let environment = environments::join(pass, &object.spec.environment.resolve(object)).await?;
    let backend = plan::backend(object, &environment, pass.settings())?;
    let alias = follow_aliases(object, pass, &environment, &backend).await?;
    let (name, host) = (ObjectName::of(object), environment.host(&object.spec.subdomain));

    // The sign-on route is made late, and an app that got there first would receive everyone's passwords.
    let (mut contenders, mut kind) = (sign_ons_at(object, pass, &host).await?, "AuthentikServer");
    if contenders.is_empty() {
        kind = "HttpService";
        let own = Contender { holds: facts.host.as_ref() == Some(&host), rank: ObjectName::rank(object) };
        for rival in rivals(object, pass, &host).await? {
            let (holds, rank) = (holds_host(&rival, &host), ObjectName::rank(&rival));
            if holds && own.holds && own.rank < rank {
                // Both objects took the name at the same moment, and the other has yet to find out.
                pass.wake(&rival);
            }
            contenders.push(Contender { holds, rank });
        }
        contenders.push(own);
    }
    match pass.settle_name(&format!("host/{host}"), &contenders).await? {
        holder if holder == name => Ok((environment, backend, alias)),
        holder => Err(Halt::stalled(Reason::Conflict, format!("{host} belongs to {kind} {holder}"))),
    }
}

/// Where the backend leads in the end, if it is an ExternalName Service. Istio follows one such Service to the next, so
/// each must lead to a host that the route is allowed.
async fn follow_aliases(
    object: &HttpService,
    pass: &Pass,
    environment: &Environment,
    backend: &Backend,
) -> Outcome<Option<Backend>> {
    let mut alias: Option<Backend> = None;
    for _ in 0..=MOST_ALIASES {
        let Some(name) = &alias.as_ref().unwrap_or(backend).service else { return Ok(alias) };
        let next = pass.get::<Service>(name).await?.and_then(|service| service.spec?.external_name);
        let Some(next) = next else { return Ok(alias) };
        alias = Some(plan::alias(object, &next, environment, pass.settings())?);
    }
    let message = format!(
        "{} leads through more than {MOST_ALIASES} ExternalName Services, or in a circle; point it at the destination",
        backend.host
    );
    Err(Halt::stalled(Reason::InvalidSpec, message))
}

fn holds_host(object: &HttpService, host: &str) -> bool {
    object.status.as_ref().is_some_and(|status| status.facts.host.as_deref() == Some(host))
}

/// The AuthentikServers that want this host name, and those that an Environment is about to make with it.
async fn sign_ons_at(object: &HttpService, pass: &Pass, host: &str) -> Outcome<Vec<Contender>> {
    let subdomain = &object.spec.subdomain;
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
        // Both objects are read, so that this one gets a pass when either gives up the name.
        pass.get::<AuthentikServer>(&rank.1).await?;
        let environment = pass.get::<Environment>(&environment).await?;
        if environment.is_some_and(|it| it.host(subdomain) == host && it.admits(&rank.1.namespace))
            && contenders.iter().all(|earlier| earlier.rank.1 != rank.1)
        {
            let holds = pass.get::<HttpService>(&rank.1).await?.is_some_and(|route| holds_host(&route, host));
            contenders.push(Contender { holds, rank });
        }
    }
    Ok(contenders)
}

/// The other objects that want this host name and would be allowed it.
async fn rivals(object: &HttpService, pass: &Pass, host: &str) -> Outcome<Vec<HttpService>> {
    let similar = |other: &HttpService| (other.spec.subdomain == object.spec.subdomain).then(|| ObjectName::of(other));
    let mut rivals = Vec::new();
    for name in pass.scan(similar).await?.into_iter().filter(|name| *name != ObjectName::of(object)) {
        let Some(rival) = pass.get::<HttpService>(&name).await? else { continue };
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
async fn find_port(
    object: &HttpService,
    pass: &Pass,
    gateway: &Gateway,
    backend: &Backend,
    alias: Option<&Backend>,
) -> Outcome<ServicePort> {
    let wanted = &object.spec.destination.port;
    let Some(name) = &backend.service else {
        let port = numbered(outside_port(wanted));
        return gateway.check_outside_host(pass, &backend.host, port.port).await.map(|()| port);
    };
    let spec = pass.need::<Service>(name).await?.spec.unwrap_or_default();
    let ports = spec.ports.unwrap_or_default();
    let Some(target) = alias else { return plan::pick_port(wanted, name, &ports) };
    // An ExternalName Service need not list its ports. The host that it stands for must have this one.
    let port = wanted.number.map_or_else(|| plan::pick_port(wanted, name, &ports), |number| Ok(numbered(number)))?;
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

/// The port of a host outside the cluster, which has no Service to look it up in.
fn outside_port(wanted: &Port) -> u16 {
    wanted.number.unwrap_or(wanted.protocol.default_port().1)
}

fn numbered(number: u16) -> ServicePort {
    ServicePort { port: number.into(), ..ServicePort::default() }
}
