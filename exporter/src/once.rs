//! One whole export, with reading and sending side by side.

use std::sync::Arc;

use crate::{Delivery, Exporter, Pass, Progress, Scope, SendError, Sender, Status};

/// What an export did.
pub struct Export {
    /// Handed back, still holding its lock, for further passes.
    pub exporter: Exporter,
    pub pass: Pass,
    pub delivery: Delivery,
    /// Why batches were left in the outbox, if any were.
    pub undelivered: Option<SendError>,
}

/// Reads every transcript and sends each batch as soon as it is queued. Reading goes on to the
/// end even if the receiver cannot be reached.
pub async fn export_once(
    mut exporter: Exporter,
    sender: &Sender,
    progress: Arc<Progress>,
) -> anyhow::Result<Export> {
    let outbox = exporter.outbox().clone();
    let stop_if_cancelled = StopOnDrop::new(&progress);
    let mut reading = tokio::task::spawn_blocking(move || {
        let pass = exporter.pass(Scope::All, &progress);
        (exporter, pass)
    });
    let mut delivery = Delivery::default();
    let mut sent = Ok(());
    let (exporter, pass) = loop {
        tokio::select! {
            biased;
            read = &mut reading => break read?,
            () = outbox.added(), if sent.is_ok() => sent = sender.drain(&outbox, &mut delivery).await,
        }
    };
    // Also after a failed pass: on a full disk, sending is what frees space.
    if sent.is_ok() {
        sent = sender.drain(&outbox, &mut delivery).await;
    }
    stop_if_cancelled.disarm();
    let mut status = Status::resume(exporter.options(), sender.destination());
    status.saving_problem = pass.as_ref().err().map(|error| format!("{error:#}"));
    status.note_sending(&delivery, sent.as_ref().err());
    status.write(&exporter.options().dir);
    Ok(Export { exporter, pass: pass?, delivery, undelivered: sent.err() })
}

/// A blocking task cannot be cancelled, so it is asked to stop when its caller is.
pub(crate) struct StopOnDrop(Option<Arc<Progress>>);

impl StopOnDrop {
    pub(crate) fn new(progress: &Arc<Progress>) -> Self {
        Self(Some(Arc::clone(progress)))
    }

    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Some(progress) = &self.0 {
            progress.stop();
        }
    }
}
