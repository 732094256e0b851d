//! Reads request bodies within limits of size, time and total memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::ingest::Refusal;

/// A body has this long, and a second more for each `SLOWEST_BYTES_PER_SECOND` that it delivers.
const GRACE: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_PER_SECOND: usize = 8 << 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the rest of a refused body is read and thrown away.
const DRAIN: Duration = Duration::from_secs(2);
/// The memory for all bodies in flight, in bodies of the largest size.
const LARGEST_BODIES_IN_FLIGHT: usize = 4;

pub(super) struct Bodies {
    max_bytes: usize,
    memory: Semaphore,
}

/// Closing on a sender that is still writing resets the connection and loses our reply.
pub(super) fn discard(mut body: Body) {
    tokio::spawn(tokio::time::timeout(DRAIN, async move {
        while let Some(Ok(_)) = body.frame().await {}
    }));
}

impl Bodies {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            memory: Semaphore::new(LARGEST_BODIES_IN_FLIGHT * max_bytes.max(16 << 20)),
        }
    }

    /// The body, and its share of the memory, to be held until the request is answered.
    /// `framing` bytes do not count toward the limit.
    pub(super) async fn read(
        &self,
        mut body: Body,
        framing: usize,
    ) -> Result<(Bytes, SemaphorePermit<'_>), Refusal> {
        let outcome = self.collect(&mut body, self.max_bytes + framing).await;
        if matches!(outcome, Err(Refusal::TooLarge(_) | Refusal::Unavailable(_))) {
            discard(body);
        }
        outcome
    }

    async fn collect(
        &self,
        body: &mut Body,
        limit: usize,
    ) -> Result<(Bytes, SemaphorePermit<'_>), Refusal> {
        let reserve = |bytes: usize| {
            let share = u32::try_from(bytes)
                .ok()
                .and_then(|bytes| self.memory.try_acquire_many(bytes).ok());
            share.ok_or_else(|| Refusal::Unavailable("too much data is in flight".into()))
        };
        let declared = body.size_hint().lower();
        if declared > limit as u64 {
            return Err(Refusal::TooLarge(self.max_bytes));
        }
        let started = Instant::now();
        let (mut bytes, mut share) =
            (Vec::with_capacity(declared.min(1 << 20) as usize), reserve(0)?);
        loop {
            let earned = Duration::from_secs((bytes.len() / SLOWEST_BYTES_PER_SECOND) as u64);
            let deadline = (started + GRACE + earned).min(Instant::now() + LONGEST_PAUSE);
            let Some(frame) =
                timeout_at(deadline, body.frame()).await.map_err(|_| Refusal::TooSlow)?
            else {
                return Ok((bytes.into(), share));
            };
            let frame = frame.map_err(|_| Refusal::Malformed("its body was cut short".into()))?;
            let Some(data) = frame.data_ref() else { continue };
            if bytes.len() + data.len() > limit {
                return Err(Refusal::TooLarge(self.max_bytes));
            }
            share.merge(reserve(data.len())?);
            bytes.extend_from_slice(data);
        }
    }
}
