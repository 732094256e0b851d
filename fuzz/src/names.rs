//! Short texts: models' ids, remotes, endpoints, a run's context and invitations.

use tokenledger_exporter::client::InvitationCode;
use tokenledger_proto::attribution::private_form;
use tokenledger_proto::repository::remote_address;
use tokenledger_proto::undelivered::Address;
use tokenledger_proto::{Names, context, public_model};
use tokenledger_store::prices::canonical_model;

use crate::Target;
use crate::inputs::texts;

pub const TARGETS: &[Target] = &[Target {
    name: "names",
    check,
    seeds: || {
        texts(&[
            "us.anthropic.claude-opus-4-6-20260101-v1:0[1m]",
            "projects/p/locations/l/publishers/google/models/gemini-2.5-pro",
            "arn:aws:bedrock:r:1:profile/gpt-5-high",
            "ssh://git@ssh.example.com-work:22/v3/a/_git/b.git/",
            "https://user:word@example.com/a?b#c",
            "tokenledger.run_id=a%20b,team=C:\\work\\a@b.example",
            &format!("code.tls1.{}", "ab".repeat(32)),
        ])
    },
    source: "proto/src receiver/store/src/prices/spelling.rs",
    is_json: false,
}];

/// The exporter and then the receiver clean a name, so doing it twice must change nothing.
fn check(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    assert_eq!(canonical_model(text), canonical_model(&text.to_ascii_uppercase()));
    let model = public_model(text);
    assert!(!model.starts_with('/') && !model.contains('\\') || model.starts_with("publishers/"));
    for is_strict in [false, true] {
        let names = Names::new(b"salt", is_strict);
        let once = private_form(&names, text, true);
        assert_eq!(private_form(&names, &once, true), once);
    }
    remote_address(text);
    let login = text.replace(['/', '?', '#'], "");
    assert_eq!(Address::plain(&format!("https://a{login}@host/b?{text}")), "https://host/b");
    let remote = remote_address(&format!("https://a{login}@host/b.git"));
    assert_eq!(remote.as_deref(), Some("host/b"));

    let entries = context::Entries::from_iter(context::decode(text));
    assert_eq!(context::Entries::from_iter(context::decode(&context::encode(&entries))), entries);
    if let Ok(code) = text.parse::<InvitationCode>() {
        assert_eq!(code.to_string().parse::<InvitationCode>().unwrap().code, code.code);
    }
}
