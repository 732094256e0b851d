//! Whether a provider vouches for the address that it gives. At many, anyone can type one in.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openidconnect::url::Url;
use serde_json::Value;

/// Those of Entra ID's workforce tenants, whose administrators set the addresses. It never sends
/// `email_verified`. An External ID tenant, where people sign themselves up, has another host.
const ENTRA_HOSTS: [&str; 4] = [
    "login.microsoftonline.com",
    "login.microsoftonline.us",
    "login.partner.microsoftonline.cn",
    "sts.windows.net",
];
/// The tenant of every personal Microsoft account.
const CONSUMERS: &str = "9188040d-6c67-4c5b-b112-36a304b66dad";

/// Whether an address from `issuer` counts when no claim speaks of it.
pub(super) fn is_one_entra_tenant(issuer: &Url) -> bool {
    let tenant = issuer.path().split('/').nth(1).unwrap_or_default();
    let is_id = tenant.len() == 36 && tenant.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit());
    issuer.host_str().is_some_and(|host| ENTRA_HOSTS.contains(&host))
        && is_id
        && !tenant.eq_ignore_ascii_case(CONSUMERS)
}

/// Entra ID's optional `xms_edov`, in an ID token whose signature has been checked.
pub(super) fn is_domain_verified(id_token: &str) -> Option<bool> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    let claim = claims.get("xms_edov")?.to_string().to_lowercase();
    Some(matches!(claim.trim_matches('"'), "true" | "1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_organisations_tenant_needs_no_claim() {
        let tenant = "0b1f6471-1bf0-4dda-aec3-111122223333";
        let counts = |issuer: String| is_one_entra_tenant(&issuer.parse().unwrap());
        assert!(counts(format!("https://login.microsoftonline.com/{tenant}/v2.0")));
        assert!(counts(format!("https://sts.windows.net/{tenant}/")));
        for other in ["common", "organizations", CONSUMERS] {
            assert!(!counts(format!("https://login.microsoftonline.com/{other}/v2.0")));
        }
        assert!(!counts(format!("https://{tenant}.ciamlogin.com/{tenant}/v2.0")));
        assert!(!counts(format!("https://login.microsoftonline.com.example/{tenant}/v2.0")));
    }

    #[test]
    fn entras_own_claim_is_read_in_each_spelling() {
        let read = |claims: &str| {
            is_domain_verified(&format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(claims)))
        };
        let claims = ["true", r#""1""#, r#""True""#, "false", r#""0""#];
        let found = claims.map(|claim| read(&format!(r#"{{"xms_edov":{claim}}}"#)).unwrap());
        assert_eq!((found, read("{}")), ([true, true, true, false, false], None));
    }
}
