//! Senders that ask too much are refused, and cost the others nothing.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::support::Sandbox;
use crate::support::floods::Flood;
use crate::support::otlp::{claude_event, time};

#[test]
fn floods_and_slow_senders_are_refused_while_others_are_served() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let connect = || TcpStream::connect(server.url("http").trim_start_matches("http://")).unwrap();
    let head = "POST /v1/logs HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
                content-length: 60000000\r\n\r\n{";
    let (silent, mut stalled) = (connect(), [(); 50].map(|()| connect()));
    stalled.iter_mut().for_each(|sender| sender.write_all(head.as_bytes()).unwrap());

    Flood::all().iter().for_each(|flood| flood.is_refused_by(&server));
    let values = json!({"request_id": "good", "input_tokens": 1});
    server.send_events(&[claude_event("api_request", time("2026-08-12T09:00:00Z"), values)]);
    assert_eq!(server.text("SELECT request_id FROM usage"), "good");

    let rest = |mut sender: TcpStream| {
        // Only so that a failure does not hang.
        sender.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        let mut reply = String::new();
        sender.read_to_string(&mut reply).unwrap();
        reply
    };
    assert_eq!(rest(silent), "");
    for reply in stalled.map(rest) {
        assert!(reply.starts_with("HTTP/1.1 408") && reply.contains("in time"), "{reply}");
    }
}
