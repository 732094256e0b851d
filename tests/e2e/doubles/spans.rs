//! Spans that repeat the calls below them, and calls that share a response id.

use jiff::SignedDuration;
use serde_json::json;

use super::ORDERS;
use crate::support::otlp::time;
use crate::support::spans::{chat, span};
use crate::support::{Sandbox, Server};

pub fn parents_yield_to_children_that_come_apart(server: &Server) {
    // The second child ends after midnight, and the parent hours later.
    let ends =
        [-30, 30, 9000].map(|it| time("2026-08-12T00:00:00Z") + SignedDuration::from_secs(it));
    // A sum under an id of its own, one with no id, and a call that had others made during it.
    let parents = [("sum", 30), ("", 30), ("outer", 10)];
    for round in 0..3 {
        let mut due = Vec::new();
        for (world, (order, (name, input))) in
            (1..).zip(ORDERS.iter().flat_map(|order| parents.map(|parent| (order, parent))))
        {
            let call = |name: &str, input| {
                let id = if name.is_empty() { String::new() } else { format!("{name}-{world}") };
                chat(&id, input, json!({}))
            };
            let family = [
                span(
                    10 * world + 1,
                    10 * world,
                    ends[usize::from(name.is_empty()) * 2],
                    call("one", 10),
                ),
                span(10 * world + 2, 10 * world, ends[1], call("two", 20)),
                span(10 * world, 0, ends[2], call(name, input)),
            ];
            due.extend(order.iter().zip(family).filter(|(at, _)| **at == round).map(|(_, it)| it));
        }
        server.send_spans(json!({}), &due);
        server.text("SELECT count() FROM usage");
    }
    assert_eq!(
        server.text(
            "SELECT splitByChar('-', request_id)[1], count(), sum(input_tokens) FROM usage \
             WHERE sender = 'sdk' GROUP BY 1 ORDER BY 1"
        ),
        "one 21 210\nouter 7 70\ntwo 21 420"
    );
}

#[test]
fn a_parent_yields_to_late_children_and_copilots_calls_stay_apart() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    parents_yield_to_children_that_come_apart(&server);

    let call = |nth: u64| {
        let end = time("2026-08-12T12:00:00Z") + SignedDuration::from_secs(5 * nth as i64);
        span(900 + nth, 900, end, chat("one-turn", 20_000 + 1000 * (nth / 2), json!({})))
    };
    for _resend in 0..2 {
        server.send_spans(
            json!({"service.name": "copilot-chat"}),
            &Vec::from_iter((1..=10).map(call)),
        );
    }
    assert_eq!(
        server.text("SELECT count(), sum(input_tokens) FROM usage WHERE sender = 'copilot'"),
        "10 225000"
    );
}
