//! Scopes, as a program with no receiver sees them.

use opentelemetry::KeyValue;
use opentelemetry::baggage::BaggageExt;
use tokenledger_agent::Context;

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_tasks_keep_their_own_contexts_across_awaits() {
    let outside = Context::current();
    let tasks = (0..32).map(|number| {
        let context = outside.clone().attr("task", number.to_string());
        tokio::spawn(context.clone().scope(async move {
            for _ in 0..8 {
                tokio::task::yield_now().await;
                assert_eq!(Context::current(), context);
            }
        }))
    });
    for task in tasks.collect::<Vec<_>>() {
        task.await.unwrap();
    }
    assert_eq!(Context::current(), outside);
}

#[test]
fn baggage_names_the_owner_unless_a_scope_does() {
    let outside = Context::current();
    let baggage = [KeyValue::new("enduser.id", "ada"), KeyValue::new("cookie", "CANARY")];
    let _entered = opentelemetry::Context::current_with_baggage(baggage).attach();
    assert_eq!(Context::current(), outside.clone().owner("ada"));
    let scoped = outside.owner("grace");
    assert_eq!(scoped.in_scope(Context::current), scoped);
}
