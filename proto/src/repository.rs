//! Tells that checkouts have one remote, without telling which.

use crate::account;

/// So many of a checkout's remotes are sent and stored.
pub const MAX_REMOTES: usize = 8;

/// A repository's address as `host/owner/name`, however it is spelt: with any scheme, user, port or
/// letter case, and with or without `.git`. `None` for a path, which names nothing on another machine.
pub fn remote_address(url: &str) -> Option<String> {
    let url = url.trim().to_lowercase();
    let (authority, path) = match url.split_once("://") {
        Some(("file", _)) => return None,
        Some((_, rest)) => rest.split_once('/')?,
        // One letter before the colon is a drive.
        None => url.split_once(':').filter(|(host, _)| host.len() > 1 && !host.contains('/'))?,
    };
    let host = authority.rsplit('@').next()?.split(':').next()?;
    let host =
        ["www.", "ssh.", "altssh."].iter().fold(host, |host, it| host.trim_start_matches(it));
    // People with two logins give a host aliases, such as `github.com-work`.
    let host = host.find(".com-").map_or(host, |end| &host[..end + ".com".len()]);
    let path = path.trim_matches('/').trim_end_matches(".git");
    // Azure DevOps spells the path in one way for SSH and in another for HTTPS.
    Some(format!("{host}/{}", path.trim_start_matches("v3/").replace("/_git/", "/")))
}

/// The hash of a [`remote_address`]. Its salt is the product's, so that machines which share no
/// secret agree. Strict privacy hashes it again, as it does a name.
pub fn remote_id(address: &str) -> String {
    format!("r-{}", &account::hash("tokenledger remote", "of a checkout", address)[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_is_one_address() {
        for url in [
            "git@git.example.com:Acme/shop.git",
            "https://user:CANARY@git.example.com/acme/shop/",
            "ssh://git@ssh.git.example.com:443/acme/shop.git\r",
            "git.example.com-work:acme/shop",
            "https://git.example.com/acme/_git/shop",
        ] {
            assert_eq!(remote_address(url).as_deref(), Some("git.example.com/acme/shop"), "{url}");
        }
        for path in ["/srv/git/shop.git", "../shop", "C:\\git\\shop", "file:///srv/shop"] {
            assert_eq!(remote_address(path), None, "{path}");
        }
    }
}
