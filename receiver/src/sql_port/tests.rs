use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use axum::body::Body;
use axum::http::StatusCode;
use bytes::Bytes;
use tokenledger_store::{Backend, Query, RUNNING_READS, StoreError};
use tokio::task::{JoinSet, yield_now};
use tower::ServiceExt;

use super::*;

/// A store whose statements end only when the test lets them.
#[derive(Clone)]
struct Held {
    started: Arc<AtomicUsize>,
    release: Arc<Semaphore>,
}

#[async_trait]
impl Backend for Held {
    async fn read(&self, query: Query) -> Result<Answer, StoreError> {
        self.started.fetch_add(1, SeqCst);
        self.release.acquire().await.unwrap().forget();
        Ok(Answer { format: query.format, body: Vec::new(), is_stale: false })
    }

    async fn query(&self, query: Query) -> Result<Vec<u8>, StoreError> {
        assert_ne!(query.sql, "SELECT 1", "a reader's statement ran with the receiver's rights");
        Err(StoreError::Unavailable("there is nothing to resolve".into()))
    }

    async fn insert(&self, _: String, _: &'static str, _: Bytes) -> Result<(), StoreError> {
        unreachable!("the SQL port wrote")
    }
}

/// Lets every task of this single-threaded runtime go as far as it can.
async fn settle() {
    for _ in 0..1000 {
        yield_now().await;
    }
}

#[tokio::test]
async fn statements_take_turns_even_when_their_clients_hang_up() {
    let held = Held { started: Arc::default(), release: Semaphore::new(0).into() };
    let port = router(Store::new(held.clone()), "secret");
    let ask = || {
        let request = Request::get("/?user=reader&password=secret&query=SELECT+1");
        port.clone().oneshot(request.body(Body::empty()).unwrap())
    };

    let mut clients: JoinSet<_> = (0..ADMITTED).map(|_| ask()).collect();
    settle().await;
    assert_eq!(held.started.load(SeqCst), RUNNING_READS);
    let one_too_many = ask().await.unwrap();
    assert_eq!(one_too_many.status(), StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(one_too_many.headers()["x-clickhouse-exception-code"], "202");

    clients.shutdown().await;
    let next = tokio::spawn(ask());
    settle().await;
    assert_eq!(held.started.load(SeqCst), RUNNING_READS);

    held.release.add_permits(RUNNING_READS + 1);
    let answer = next.await.unwrap().unwrap();
    assert_eq!(answer.status(), StatusCode::OK);
    assert_eq!(answer.headers()[STALE_HEADER], "1", "this store cannot resolve");
    assert_eq!(held.started.load(SeqCst), RUNNING_READS + 1);
}
