//! Where a server listens.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

/// The addresses to try in turn for `wanted`. `[::]` takes both IPv6 and IPv4, and gives way to `0.0.0.0` on a kernel
/// that was started without IPv6.
pub fn candidates(wanted: SocketAddr) -> Vec<SocketAddr> {
    let fallback = (wanted.ip() == Ipv6Addr::UNSPECIFIED).then(|| (Ipv4Addr::UNSPECIFIED, wanted.port()).into());
    [wanted].into_iter().chain(fallback).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_wildcard_of_ipv6_falls_back() {
        let tried = |text: &str| Vec::from_iter(candidates(text.parse().unwrap()).iter().map(SocketAddr::to_string));
        assert_eq!(tried("[::]:80"), ["[::]:80", "0.0.0.0:80"]);
        assert_eq!(tried("[::1]:80"), ["[::1]:80"]);
        assert_eq!(tried("0.0.0.0:80"), ["0.0.0.0:80"]);
    }
}
