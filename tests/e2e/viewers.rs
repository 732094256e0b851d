//! The list of viewers. The test signs people in as a second receiver on the same server would, once
//! a provider has vouched for their address.

use axum::http::HeaderMap;
use serde_json::{Value, json};
use tokenledger_access::{Access, Denied, Viewer};
use tokenledger_store::{ServerOptions, Sight, Store};
use tokio::runtime::Runtime;

use crate::support::access::{status, telemetry, words};
use crate::support::browser::Browser;
use crate::support::{Sandbox, Server, fail};

const LEAD: &str = "CANARY-lead@example.com";
const DEVELOPER: &str = "CANARY-developer@example.com";

pub struct Peer {
    access: Access,
    runtime: Runtime,
}

impl Peer {
    pub fn of(owner: &Sandbox) -> Self {
        let (clickhouse, runtime) = (owner.clickhouse.as_ref().unwrap(), Runtime::new().unwrap());
        let options = ServerOptions {
            url: &clickhouse.url,
            user: Some(&clickhouse.user),
            password: Some(&clickhouse.password),
            database: &clickhouse.database,
            cluster: clickhouse.cluster.as_deref(),
        };
        let folder = owner.path("tokenledger/peer");
        std::fs::create_dir(&folder).unwrap();
        let open = async {
            let store = Store::new(tokenledger_store::Server::new(&options)?);
            Access::open(store, &folder, folder.join("decisions"), "salt".into()).await
        };
        Self { access: runtime.block_on(open).unwrap(), runtime }
    }

    fn sign_in(&self, address: &str) -> Option<String> {
        match self.runtime.block_on(self.access.sign_in_person("http://127.0.0.1:1", address)) {
            Err(Denied::Forbidden(_)) => None,
            other => Some(other.unwrap()),
        }
    }

    /// Signed in to `server`'s dashboards.
    pub fn browser(&self, server: &Server, email: &str) -> Browser {
        let address = server.url("http");
        let secret = self.current(self.access.sign_in_person(&address, email)).unwrap();
        let port = address.rsplit(':').next().unwrap();
        Browser { cookie: format!("tokenledger-{port}={secret}"), address }
    }

    /// Reads the latest changes first, as a receiver does every few seconds.
    fn current<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(self.access.tokens(None)).unwrap();
        self.runtime.block_on(work)
    }

    fn viewer(&self, secret: &str) -> Option<Viewer> {
        self.current(self.access.viewer_of_session(&[secret.into()])).ok().map(|found| found.1)
    }

    fn sight_of_token(&self, token: Option<&str>) -> Option<Sight> {
        let header = token
            .map(|it| ("authorization".parse().unwrap(), format!("Bearer {it}").parse().unwrap()));
        self.current(self.access.sight(&HeaderMap::from_iter(header), false)).ok()
    }
}

/// A machine's token, and the code that it waits with.
fn wait(server: &Server, name: &str) -> [String; 2] {
    let reply: Value = server.apply(None, name).send().unwrap().json().unwrap();
    [&reply["token"], &reply["approval"]["code"]].map(|text| text.as_str().unwrap().to_owned())
}

#[test]
fn the_list_decides_at_every_request_and_keeps_no_address() {
    let owner = Sandbox::on_server();
    let server = owner.serve_with_tokens();
    let peer = Peer::of(&owner);
    let sight = |secret: &str| peer.viewer(secret).map(|viewer| viewer.sight);
    owner.say("workspace create solo");
    for (line, reason) in [
        ("@example.com --role self", "no view by person"),
        ("example.com --role owner", "neither"),
        ("@example.com --role owner --team red", "--role team"),
    ] {
        let message = fail(&mut owner.command(&words(&format!("viewer add {line}"))));
        assert!(message.contains(reason), "{message}");
    }
    owner.say("workspace create crew --kind team");
    assert!(peer.sign_in(LEAD).is_none());

    // An address's entry comes before its domain's, for a session that is already open too.
    owner.say("viewer add @Example.com --role self");
    for stranger in ["a@sub.example.com", "a@example.com.test", "a@b@example.com", "@example.com"] {
        assert!(peer.sign_in(stranger).is_none(), "{stranger}");
    }
    let [lead, developer] = [LEAD, DEVELOPER].map(|address| peer.sign_in(address).unwrap());
    let added = owner.json(&format!("viewer add {} --role team --team red", LEAD.to_lowercase()));
    let (workspace, person) = ("crew".to_owned(), added["person"].as_str().unwrap().to_owned());
    let own = Sight::Person { workspace: workspace.clone(), person: person.clone() };
    assert_eq!(sight(&lead), Some(Sight::Team { workspace, person, teams: vec!["red".into()] }));
    owner.say(&format!("viewer add {LEAD} --role owner --workspace solo"));
    assert_eq!(sight(&lead), Some(Sight::Workspace("solo".into())));
    owner.say(&format!("viewer add {LEAD} --role owner"));
    assert_eq!(sight(&lead), Some(Sight::Ledger));
    assert_eq!(owner.json("viewer list").as_array().unwrap().len(), 2);
    let removal = owner.json(&format!("viewer remove {}", added["id"].as_str().unwrap()));
    assert_eq!((sight(&lead), &removal["domains"]), (Some(own), &json!(["@example.com"])));

    // A person adds their own machine, which then sees what they do.
    let [token, code] = wait(&server, "laptop");
    let viewer = peer.viewer(&developer).unwrap();
    let shown = peer.current(peer.access.inspect_as_viewer(&viewer, &code)).unwrap();
    assert_eq!((&*shown.name, &*shown.workspace), ("laptop", "crew"));
    let as_link = Viewer { member: None, ..viewer.clone() };
    assert!(peer.current(peer.access.approve_as_viewer(&as_link, &code)).is_err());
    let holder = peer.current(peer.access.approve_as_viewer(&viewer, &code)).unwrap();
    assert_eq!(peer.sight_of_token(Some(&token)), Some(viewer.sight.clone()));
    let [_, code] = wait(&server, "desk");
    let guess = |code| peer.runtime.block_on(peer.access.approve_as_viewer(&viewer, code));
    assert!((0..10).all(|_| matches!(guess("wrong"), Err(Denied::NotFound(_)))));
    assert!(matches!(guess(&code), Err(Denied::TooManyAttempts)));

    let solo = owner.enrol(&server, "solo", "home").credential("token");
    let [boss, service] =
        ["boss --owner", "ci --workspace solo"].map(|it| owner.say(&format!("token create {it}")));
    assert_eq!(
        [Some(&*solo), Some(&boss), Some(peer.access.host_token()), Some(&service), None]
            .map(|token| peer.sight_of_token(token)),
        [
            Some(Sight::Workspace("solo".into())),
            Some(Sight::Ledger),
            Some(Sight::Ledger),
            None,
            None
        ]
    );

    // Forgetting the one address that a workspace lists does not open it to all.
    owner.say(&format!("viewer add {DEVELOPER} --role owner"));
    owner.say(&format!("workspace allow crew {DEVELOPER}"));
    let invitation = owner.say(&format!("machine invite --workspace crew --person {DEVELOPER}"));
    peer.current(peer.access.forget_person("crew", &holder.person)).unwrap();
    assert_eq!((sight(&developer), peer.sight_of_token(Some(&token))), (None, None));
    assert_eq!(status(server.apply(Some(&invitation), "late")), 403);
    for list in ["viewer list", "machine list"] {
        assert!(!owner.json(list).to_string().contains(&holder.person), "{list}");
    }
    let sender = owner.say("token create sender --workspace crew");
    for address in [LEAD, DEVELOPER] {
        assert_eq!(server.send_as(&sender, &telemetry("a", json!({"user.email": address}))), 409);
    }

    assert!(sight(&lead).is_some());
    owner.say("viewer remove @example.com");
    assert!(sight(&lead).is_none() && peer.sign_in(LEAD).is_none());
    owner.say("viewer add @example.com --role self");
    assert!(sight(&lead).is_none(), "an ended session stays ended");
    let lead = peer.sign_in(LEAD).unwrap();
    owner.assert_keeps_no_canary(&server);
    owner.say("workspace delete crew --yes");
    assert_eq!((sight(&lead), owner.json("viewer list")), (None, json!([])));
}
