//! An Environment's way in: its gateway, its certificate and Istio's sidecar injection.

use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;

use super::{Environment, types::Facts};
use crate::{
    cli::Settings,
    frame::{Contender, Halt, MANAGER, Outcome, Pass, Progress, api},
    kinds::bootstrap::{self, INJECTION_LABEL},
    routing::{
        self, CertificateNames, Gateway, SHARED_POD_NAMESPACE, Site,
        issuance::{self, Issuer, PrivateCa},
    },
    types::{
        ObjectName,
        gateway::{GatewayStatus, RoutingApi},
    },
};

impl Environment {
    pub fn site(&self, settings: &Settings) -> Site {
        let (name, spec) = (ObjectName::of(self), &self.spec);
        let listed = spec.allowed_namespaces.as_ref().map(|names| names.iter().map(ToString::to_string));
        Site {
            domain: spec.domain.to_string(),
            spec: spec.gateway.or(&settings.default_gateway()),
            admitted: listed.map(|names| names.chain([name.namespace.clone()]).collect()),
            dns: spec.dns.clone(),
            own_secret: spec.tls.secret_name.as_ref().map(ToString::to_string),
            name,
        }
    }

    /// Succeeds if requests for `host` get through the gateway, as far as this Environment's last pass could tell.
    pub fn check_serves(&self, host: &str) -> Outcome {
        let (name, gateway) = (ObjectName::of(self), self.status.as_ref().and_then(|it| it.facts.gateway.as_ref()));
        let why = match gateway {
            None => "the operator has not looked at its gateway yet",
            Some(GatewayStatus { ready: false, message, .. }) => message,
            Some(GatewayStatus { certificate_names: Some(names), .. })
                if !names.iter().any(|name| routing::certifies(name, host)) =>
            {
                let message =
                    format!("the certificate of Environment {name} is for {}, not for {host}", names.join(", "));
                return Err(Halt::waiting("BadCertificate", message));
            }
            Some(_) => return Ok(()),
        };
        Err(Halt::waiting("GatewayNotReady", format!("Environment {name} is not ready: {why}")))
    }

    /// Earlier releases stored `api: Istio` in every Environment, so a class that is added later would do nothing.
    pub(super) fn check_class_counts(&self) -> Outcome {
        let gateway = &self.spec.gateway;
        if gateway.api != Some(RoutingApi::Istio) || gateway.class_name() == "istio" {
            return Ok(());
        }
        let message = "gateway.className has no effect while gateway.api is Istio; set gateway.api to GatewayAPI to use \
                       that class, or remove className";
        Err(Halt::stalled("InvalidSpec", message))
    }

    /// Keeps the gateway and the certificate, and records for the HttpServices whether requests get in.
    pub(super) async fn keep_ingress(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        let gateway = Gateway::of(pass, self.site(pass.settings())).await?;
        if let Err(halt) = self.check_domain_is_free(pass, &gateway.site).await {
            if !halt.is_passing() {
                facts.note_gateway(&Err(halt.clone()));
                self.remove_ingress(pass).await?;
            }
            return Err(halt);
        }
        let issued = self.keep_certificate(pass, &gateway.site).await;
        let serving = async {
            gateway.apply(pass).await?;
            gateway.check(pass).await
        }
        .await;
        let serving = match (serving, &issued) {
            // A Secret that is missing or has expired is only the symptom of a certificate that cannot be issued.
            (Err(halt), Err(cause)) if halt.reason == "BadCertificate" => Err(cause.clone()),
            (Err(halt), Err(cause)) => Progress::join([Err(cause.clone()), Err(halt)]).map(|()| None),
            (serving, _) => serving,
        };
        facts.note_gateway(&serving);
        serving.and(issued)
    }

    pub(super) async fn remove_ingress(&self, pass: &Pass) -> Outcome {
        let site = self.site(pass.settings());
        issuance::remove_others(pass, &site, None).await?;
        routing::remove_gateway(pass, &site).await
    }

    async fn keep_certificate(&self, pass: &Pass, site: &Site) -> Outcome {
        let Some(name) = self.spec.tls.issuer.as_deref().filter(|_| site.spec.existing.is_none()) else {
            return issuance::remove_others(pass, site, None).await;
        };
        let private_ca = match name {
            bootstrap::PRIVATE_CA => Some(PrivateCa { certificate: bootstrap::ca_certificate(pass).await? }),
            _ => None,
        };
        issuance::keep(pass, site, &Issuer { name, private_ca }).await
    }

    /// Of two Gateways for one domain on the same pods, Istio silently drops one.
    async fn check_domain_is_free(&self, pass: &Pass, site: &Site) -> Outcome {
        if !site.uses_shared_pods() {
            return Ok(());
        }
        let (domain, settings, mut contenders) = (&self.spec.domain, pass.settings(), Vec::new());
        let is_rival = |other: &Self| other.spec.domain == *domain && other.site(settings).uses_shared_pods();
        for other in self.with_rivals(pass, is_rival).await? {
            let holds = routing::holds_domain(pass, &other.site(settings)).await?;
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

    /// Labels the namespace for injection while an Environment in it uses Istio and has not switched that off.
    pub(super) async fn keep_injection(&self, pass: &Pass) -> Outcome {
        let (own, mut switched_off) = (ObjectName::of(self).namespace, false);
        let namespace = api::of::<Namespace>().cluster_wide(&own);
        for neighbour in self.with_rivals(pass, |other| other.metadata.namespace == self.metadata.namespace).await? {
            if neighbour.spec.sidecar_injection == Some(false) {
                switched_off = true;
            } else if Gateway::of(pass, neighbour.site(pass.settings())).await?.is_istio() {
                return pass.label(&namespace, &[(INJECTION_LABEL, "enabled".into())].into()).await;
            }
        }
        let live = pass.require(&namespace).await?;
        let is_enabled = live.labels().get(INJECTION_LABEL).is_some_and(|value| value == "enabled");
        let is_bootstraps = own == SHARED_POD_NAMESPACE && pass.settings().bootstrap.installs_istio();
        // A label that someone else set is their choice, unless an Environment says otherwise in so many words.
        if is_enabled && !is_bootstraps && (switched_off || we_set_injection(&live)) {
            pass.merge(&namespace, json!({"metadata": {"labels": {INJECTION_LABEL: null}}})).await?;
        }
        Ok(())
    }
}

fn we_set_injection(namespace: &DynamicObject) -> bool {
    let ours = namespace.managed_fields().iter().filter(|entry| entry.manager.as_deref() == Some(MANAGER));
    let mut fields = ours.filter_map(|entry| entry.fields_v1.as_ref());
    fields.any(|fields| fields.0["f:metadata"]["f:labels"][format!("f:{INJECTION_LABEL}")].is_object())
}

impl Facts {
    /// A failed try says nothing about the gateway, so it leaves the last finding as it is.
    pub(super) fn note_gateway(&mut self, serving: &Outcome<CertificateNames>) {
        self.gateway = match serving {
            Ok(names) => Some(GatewayStatus { ready: true, certificate_names: names.clone(), ..Default::default() }),
            Err(halt) if halt.is_passing() && self.gateway.as_ref().is_some_and(|it| it.ready) => return,
            Err(halt) => Some(GatewayStatus { message: halt.message.clone(), ..Default::default() }),
        };
    }
}
