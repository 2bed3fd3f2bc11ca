//! Matching host names. A gateway's wildcard stands for any number of labels, and a certificate's for exactly one.

/// Whether a gateway that listens for `pattern` takes requests for `host`.
pub fn routes(pattern: &str, host: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix))
}

/// Whether a certificate with this name is valid for `host`.
pub fn certifies(name: &str, host: &str) -> bool {
    name == host || name.strip_prefix("*.").is_some_and(|domain| is_directly_below(host, domain))
}

/// Whether a gateway that listens for `pattern` takes requests for at least one app of the domain.
pub fn routes_some_of(pattern: &str, domain: &str) -> bool {
    routes(pattern, &format!("*.{domain}")) || is_directly_below(pattern, domain)
}

pub fn is_directly_below(name: &str, domain: &str) -> bool {
    name.split_once('.').is_some_and(|(_, parent)| parent == domain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificates_wildcard_covers_one_label_and_a_gateways_any_number() {
        let hosts = ["a.lab.test", "a.b.lab.test", "lab.test", "alab.test"];
        assert_eq!(hosts.map(|host| certifies("*.lab.test", host)), [true, false, false, false]);
        assert_eq!(hosts.map(|host| routes("*.lab.test", host)), [true, true, false, false]);
        let patterns = ["*", "*.test", "*.lab.test", "app.lab.test", "*.b.lab.test", "lab.test"];
        assert_eq!(patterns.map(|it| routes_some_of(it, "lab.test")), [true, true, true, true, false, false]);
    }
}
