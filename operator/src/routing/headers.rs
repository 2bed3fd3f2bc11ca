//! The request headers in which a proxy tells an app who called it, and under what name. Apps believe them, so a
//! route removes or overwrites each one that its gateway would pass on from the client.

use super::Implementation;

/// Envoy replaces this with the client's address. Behind proxies that Istio is told to trust, it is the address
/// that they report.
const CLIENT_ADDRESS: &str = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%";

/// PHP and WSGI apps read an underscore as a hyphen, so every such spelling of the host and the address goes too.
/// Gateway API allows no more than these 16 names.
const FORGEABLE: [&str; 16] = [
    "forwarded",
    "x-envoy-external-address",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-prefix",
    "x-forwarded-uri",
    "x-forwarded_for",
    "x_forwarded-for",
    "x_forwarded_for",
    "x-forwarded_host",
    "x_forwarded-host",
    "x_forwarded_host",
    "x_forwarded_proto",
    "x-real_ip",
    "x_real-ip",
    "x_real_ip",
];

pub fn removed(implementation: Implementation) -> Vec<&'static str> {
    // Traefik writes the hyphenated X-Forwarded headers itself, and apps rely on them.
    let is_traefiks = |name: &str| implementation == Implementation::Traefik && name.starts_with("x-forwarded-");
    FORGEABLE.into_iter().filter(|name| !is_traefiks(name)).collect()
}

/// The headers that a route sets. Envoy only appends to the client's X-Forwarded-For, and many apps take its first
/// address.
pub fn overwritten(implementation: Implementation) -> &'static [(&'static str, &'static str)] {
    match implementation {
        Implementation::Istio => &[("x-forwarded-for", CLIENT_ADDRESS), ("x-real-ip", CLIENT_ADDRESS)],
        Implementation::Traefik | Implementation::Other => &[],
    }
}
