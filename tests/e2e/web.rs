//! The built-in dashboards: who gets in, and the commands that lead there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use reqwest::Method;
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;

use crate::support::access::{status, words};
use crate::support::browser::{Browser, follow, request};
use crate::support::grafana::{Dashboard, dashboard_names};
use crate::support::otlp::time;
use crate::support::{Sandbox, clock, eventually, fail, succeed};

const OWNER_TOKEN: &str = "TOKENLEDGER_OWNER_TOKEN";

fn august() -> Value {
    json!({"from": 1_785_542_400, "to": 1_788_220_799, "timezone": "UTC"})
}

/// Every route that a session opens. Signing out comes last.
fn routes(browser: &Browser) -> Vec<(Method, String)> {
    let page = browser.request(Method::GET, "overview").send().unwrap().text().unwrap();
    let assets = page.split('"').find(|part| part.ends_with("/main.js")).unwrap();
    let files = [assets.to_owned(), assets.replace("main.js", "dashboards.json")];
    let pages =
        dashboard_names().into_iter().chain(files).chain(["", "api/ledger"].map(Into::into));
    let data = ["api/overview/panels/3", "api/overview/options/project", "api/sign-out"];
    Vec::from_iter(
        pages.map(|path| (Method::GET, path)).chain(data.map(|path| (Method::POST, path.into()))),
    )
}

#[test]
fn nothing_answers_without_a_session_or_to_another_origin() {
    let sandbox = Sandbox::new();
    sandbox.make_request("r1");
    let server = sandbox.start(&mut sandbox.command(&["up"]));
    let link = eventually("the link", || {
        Some(server.log().split_once("Dashboards: ")?.1.split_once('\n')?.0.to_owned())
    });
    assert!(link.starts_with(&server.url("http")));

    // None of these may use the link up.
    let foreign = [
        ("origin", "https://elsewhere.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("host", "rebound.example"),
    ];
    for (name, value) in foreign {
        assert_eq!(status(request(Method::GET, &link).header(name, value)), 403, "{value}");
    }
    let reply = follow(&link);
    let cookie = reply.headers()["set-cookie"].to_str().unwrap();
    assert!(cookie.contains("; HttpOnly; SameSite=Strict; Path=/dashboards;"), "{cookie}");
    let again = follow(&link);
    assert!(again.status() == 401 && !again.headers().contains_key("set-cookie"));
    assert!(again.text().unwrap().contains("tokenledger dashboard"));

    // Loopback needs no token to send usage, but it does to get a link.
    let links = format!("{}/access/v1/dashboard-link", server.url("http"));
    let ask = request(Method::POST, &links).json(&json!({"address": server.url("http")}));
    assert_eq!(status(ask), 401);

    let unused = sandbox.say("dashboard --print-url");
    let code = unused.split_once("code=").unwrap().1;
    let browser = Browser::sign_in(&sandbox.say("dashboard --print-url"));
    let (name, secret) = browser.cookie.split_once('=').unwrap();
    assert_eq!(follow(&link.replace("code=", &format!("code={secret}&x="))).status(), 401);
    let stored = fs::read_to_string(sandbox.path("tokenledger/data/access.json")).unwrap();
    for text in [stored, server.log(), server.dump()] {
        assert!(!text.contains(secret) && !text.contains(code));
    }

    let page = browser.request(Method::GET, "overview").send().unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    let mut with_sql = august();
    with_sql["sql"] = "SELECT 1".into();
    assert_eq!(status(browser.request(Method::POST, "api/overview/panels/3").json(&with_sql)), 422);
    assert_eq!(
        status(browser.request(Method::POST, "api/overview/panels/99").json(&august())),
        404
    );
    assert_eq!(browser.rows("overview/options/project", &august()), json!([["shop", "shop"]]));
    let on_grpc = Browser { address: server.url("grpc"), cookie: browser.cookie.clone() };
    assert_eq!(status(on_grpc.request(Method::GET, "overview")), 404);

    let with_cookie = |cookie: String| Browser { address: server.url("http"), cookie };
    let strangers =
        ["other=1".into(), format!("{name}={code}"), format!("{name}=")].map(with_cookie);
    let routes = routes(&browser);
    for (method, path) in &routes {
        let ask = |who: &Browser| who.request(method.clone(), path).json(&august());
        for stranger in &strangers {
            assert_eq!(status(ask(stranger)), 401, "{path} with {}", stranger.cookie);
        }
        for (name, value) in foreign {
            assert_eq!(status(ask(&browser).header(name, value)), 403, "{path} from {value}");
        }
        assert!(status(ask(&browser).header("origin", server.url("http"))) < 400, "{path}");
    }
    assert_eq!(status(browser.request(Method::GET, "api/ledger")), 401, "it has signed out");

    // A session outlasts a restart, but not its two weeks.
    let cookie = cookie.split(';').next().unwrap();
    server.stop();
    for (days, expected) in [(1, 200), (15, 401)].into_iter().filter(|_| clock::can_shift()) {
        let later = sandbox.start(&mut clock::shifted(sandbox.command(&["serve"]), days));
        let browser = Browser { address: later.url("http"), cookie: cookie.into() };
        assert_eq!(status(browser.request(Method::GET, "overview")), expected);
        let expired = format!("{}/dashboards/sign-in?code={code}", later.url("http"));
        assert_eq!(follow(&expired).status(), 401);
        later.stop();
    }
}

#[test]
fn receivers_on_one_server_share_owners_sessions_and_answer_every_panel() {
    let (one, visitor) = (Sandbox::on_server(), Sandbox::new());
    let other = Sandbox::on(one.clickhouse.as_ref().unwrap());
    let (first, second) = (one.serve(), other.serve());
    let last_second = Request {
        request_id: "r1".into(),
        session_id: "s1".into(),
        model: "claude-opus-5".into(),
        input_tokens: 1_000_000,
        ..Request::at(time("2026-08-31T23:59:59.500Z"))
    };
    let awkward = r"it's \N $__toTime";
    first.send_records(awkward, vec![to_log_record(&last_second)]);
    assert_eq!(first.text("SELECT count() FROM usage"), "1");

    let line = format!("dashboard --print-url --endpoint {}", first.url("http"));
    let ask = |token: &str| {
        let mut command = visitor.command(&words(&line));
        command.env(OWNER_TOKEN, token);
        command
    };
    let machine = one.enrol(&first, "default", "laptop");
    assert!(succeed(&mut ask(&machine.credential("token"))).contains("/dashboards/sign-in"));
    assert!(fail(&mut ask(&one.say("token create ci"))).contains("only sends"));
    assert!(machine.say("dashboard --print-url").starts_with(&first.url("http")));
    assert!(!machine.path("tokenledger/data").exists());

    let link = succeed(&mut ask(&one.say("token create --owner boss")));
    let browser = Browser::sign_in(&link.trim().replace(&first.url("http"), &second.url("http")));
    assert_eq!(follow(link.trim()).status(), 401);

    let range = (time("2026-08-01T00:00:00Z"), time("2026-09-01T00:00:00Z"));
    let mut choices = august();
    let key = browser.rows("overview/options/machine", &choices)[0][0].clone();
    choices["variables"] = json!({"machine": [key], "session": ["s1"], "breakdown": ["billing"]});
    for name in dashboard_names() {
        for (id, title) in Dashboard::open(&second, &name, range).ids_and_titles() {
            let rows = browser.rows(&format!("{name}/panels/{id}"), &choices);
            if title == "Value by machine" {
                assert_eq!(rows, json!([["2026-08-31T00:00:00Z", awkward, 5]]));
            }
        }
    }

    one.say("token revoke boss");
    eventually("the session to end", || {
        (status(browser.request(Method::GET, "api/ledger")) == 401).then_some(())
    });
}

#[test]
fn the_command_starts_what_is_needed_and_opens_a_browser() {
    let sandbox = Sandbox::new();
    sandbox.make_request("r1");
    let opened = sandbox.path("opened");
    let script = format!("#!/bin/sh\necho \"$1\" >>{}\n", opened.display());
    let program = sandbox.write("browser", script);
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let dashboard = |line| {
        let mut command = sandbox.command(&words(line));
        command.env("BROWSER", &program);
        command
    };
    let links = |count: usize| {
        let given = eventually("the browser", || {
            let text = fs::read_to_string(&opened).ok()?;
            (text.matches('\n').count() == count).then(|| text.lines().last().unwrap().to_owned())
        });
        if !cfg!(target_os = "linux") {
            return given;
        }
        assert!(!given.contains("code="), "every user can read a command line: {given}");
        follow(&given).headers()["location"].to_str().unwrap().to_owned()
    };

    let server = sandbox.start(&mut dashboard("dashboard"));
    let browser = Browser::sign_in(&links(1));
    assert_eq!(browser.rows("overview/panels/3", &august())[0][2], 1, "the history is imported");

    let printed = succeed(&mut dashboard("dashboard --print-url"));
    let second = dashboard("dashboard").stdout(Stdio::piped()).spawn().unwrap();
    let (taken, second) = (links(2), second.wait_with_output().unwrap());
    assert!(second.status.success());
    assert_eq!((printed.lines().count(), taken.as_bytes()), (1, second.stdout.trim_ascii()));
    Browser::sign_in(printed.trim());
    let elsewhere =
        dashboard("dashboard --print-url").env("TOKENLEDGER_ENDPOINT", server.url("grpc")).output();
    assert!(String::from_utf8(elsewhere.unwrap().stderr).unwrap().contains("its usage goes to"));
    server.stop();
}
