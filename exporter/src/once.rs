//! One whole export, with reading and sending side by side.

use std::sync::Arc;

use crate::{Control, Delivery, Exporter, Pass, Progress, Scope, SendError, Sender, Status};

/// An upload can show that the destination is a new one, which takes another pass. Two back ends
/// behind one address could do that for ever.
const MAX_PASSES: u32 = 3;

/// What an export did.
pub struct Export {
    /// Handed back, still holding its lock, for further passes.
    pub exporter: Exporter,
    pub pass: Pass,
    pub delivery: Delivery,
    /// Why batches were left in the outbox, if any were.
    pub undelivered: Option<SendError>,
}

/// Reads every transcript and sends each batch as soon as it is queued, with whatever else the
/// destination lacks. Reading goes on to the end even if the receiver cannot be reached.
pub async fn export_once(
    mut exporter: Exporter,
    sender: &Sender,
    progress: Arc<Progress>,
) -> anyhow::Result<Export> {
    exporter.set_options(exporter.options().clone().sending_to(sender.destination()));
    let (outgoing, options) = (exporter.outgoing().clone(), exporter.options().clone());
    let (names, control) = (&options.names, Control::new(&options.dir));
    let stop_if_cancelled = StopOnDrop::new(&progress);
    let check_in =
        async || sender.check_in(sender.identify().await?.as_ref(), &outgoing, &options).await;
    let (mut checked, mut delivery) = (check_in().await, Delivery::default());
    let mut sent = sender.retry_waiting(&outgoing, names, &mut delivery).await;
    let (ahead, mut total, mut passes) = (std::mem::take(&mut exporter.ahead), Pass::default(), 0);
    let pass = loop {
        let progress = Arc::clone(&progress);
        let mut reading = tokio::task::spawn_blocking(move || {
            let pass = exporter.pass(Scope::All, &progress);
            (exporter, pass)
        });
        let pass;
        (exporter, pass) = loop {
            tokio::select! {
                biased;
                read = &mut reading => break read?,
                () = outgoing.outbox.added(), if sent.is_ok() => {
                    sent = sender.drain(&outgoing, names, &mut delivery).await;
                }
            }
        };
        // Also after a failed pass: on a full disk, sending is what frees space.
        if sent.is_ok() {
            sent = sender.drain(&outgoing, names, &mut delivery).await;
        }
        if checked.is_err() && sent.is_ok() && delivery.records > 0 {
            checked = check_in().await;
        }
        passes += 1;
        match pass {
            Ok(pass) => total = total.followed_by(pass),
            Err(error) => break Err(error),
        }
        if sent.is_err() || !control.has_history_to_queue() || passes == MAX_PASSES {
            break Ok(total);
        }
    };
    stop_if_cancelled.disarm();
    // A receiver that is away matters only if it may lack something.
    let matters = |error: &SendError| match error {
        SendError::Unavailable { .. } | SendError::Refused(_) => {
            outgoing.deliveries().is_elsewhere(sender.destination())
        }
        _ => true,
    };
    let undelivered = sent.err().or(checked.err().filter(matters));
    let mut status = Status::resume(&options, sender.destination());
    status.saving_problem = pass.as_ref().err().map(|error| format!("{error:#}"));
    status.note_sending(&delivery, undelivered.as_ref());
    status.write(&options.dir);
    Ok(Export { exporter, pass: pass?.after(ahead), delivery, undelivered })
}

/// Reads into the outbox for as long as `wait` takes, such as a receiver's start.
pub async fn read_ahead<T>(
    mut exporter: Exporter,
    wait: impl Future<Output = T>,
) -> anyhow::Result<(Exporter, T)> {
    let progress = Arc::new(Progress::default());
    let stop = StopOnDrop::new(&progress);
    let reading = tokio::task::spawn_blocking(move || {
        // The export that follows meets the same failure, and reports it.
        exporter.ahead = exporter.pass(Scope::All, &progress).unwrap_or_default();
        exporter
    });
    let outcome = wait.await;
    drop(stop);
    Ok((reading.await?, outcome))
}

impl Pass {
    /// This one has read what `ahead` had left.
    fn after(self, ahead: Self) -> Self {
        Self {
            files_read: self.files_read + ahead.files_read,
            damaged_lines: self.damaged_lines + ahead.damaged_lines,
            unknown_lines: self.unknown_lines + ahead.unknown_lines,
            unknown_files: self.unknown_files + ahead.unknown_files,
            ..ahead.followed_by(self)
        }
    }

    /// A later pass reads the same files again, so only its news are added.
    fn followed_by(self, later: Self) -> Self {
        Self {
            is_resend: self.is_resend || later.is_resend,
            new_requests: self.new_requests + later.new_requests,
            records: self.records + later.records,
            ..later
        }
    }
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
