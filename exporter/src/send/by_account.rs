//! Where a machine has used several accounts, each gets a queue and uploads of its own. A workspace
//! that is kept to one then takes that one's, and the others' stay on the machine.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::MutexGuard;

use tokenledger_proto::Names;

use super::session_accounts::SessionAccounts;
use super::{Delivery, Outgoing, SendError, Sender, split};
use crate::outbox::{Outbox, Stored};

const HELD: &str =
    "another Claude account's usage stays on this machine, since the workspace does not take it";

impl Sender {
    /// Moves the `listed` batches of `queue` to the accounts' queues if need be, and gives back the rest.
    pub(super) fn sort_by_account(
        &self,
        queue: &Outbox,
        listed: Vec<PathBuf>,
    ) -> io::Result<Vec<PathBuf>> {
        let Some(declared) = self.destination.accounts.as_ref().filter(|it| it.only.is_none())
        else {
            return Ok(listed);
        };
        // Read after the listing, since a session's account is noted before its records are queued.
        let mut sessions = SessionAccounts::read(queue.exporter_dir())?;
        sessions.accounts.extend(declared.signed_in());
        if sessions.accounts.len() < 2 {
            return Ok(listed);
        }
        let mut unreadable = Vec::new();
        for path in listed {
            let mut request = Vec::new();
            if !matches!(queue.read(&path, &mut request)?, Stored::Request { .. }) {
                unreadable.push(path);
                continue;
            }
            for (account, (records, part)) in split::by_account(&request, &sessions)? {
                queue.of_account(&account).push_copy(records, &part)?;
            }
            queue.retire(&[path])?;
        }
        Ok(unreadable)
    }

    /// It fails if the workspace has refused every account that is signed in.
    pub(super) async fn send_accounts_queues(
        &self,
        outgoing: &Outgoing,
        names: &Names,
        delivery: &mut Delivery,
    ) -> Result<(), SendError> {
        let mut accounts = outgoing.outbox.accounts_with_queues()?;
        if accounts.is_empty() {
            return Ok(());
        }
        let signed_in = self.destination.signed_in();
        // The first to be sent may pin the workspace.
        accounts.sort_by_key(|account| {
            signed_in.iter().position(|it| it == account).unwrap_or(usize::MAX)
        });
        for account in accounts {
            if self.refused().contains(&account) && signed_in != [account.as_str()] {
                continue;
            }
            let (sender, queue) =
                (self.for_account(&account), outgoing.outbox.of_account(&account));
            match sender.send_queue(&queue, outgoing, names, delivery).await {
                Err(SendError::OtherAccount(reason)) => {
                    let mut refused = self.refused();
                    let is_signed_in = signed_in.contains(&account);
                    refused.insert(account);
                    if is_signed_in && signed_in.iter().all(|it| refused.contains(it)) {
                        return Err(SendError::OtherAccount(reason));
                    }
                    delivery.notice(HELD);
                }
                sent => {
                    sent?;
                    self.refused().remove(&account);
                }
            }
        }
        Ok(())
    }

    fn for_account(&self, account: &str) -> Self {
        let destination = self.destination.for_account(account);
        let (refused, turned_down) = Default::default();
        Self { destination, client: self.client.clone(), refused, turned_down }
    }

    pub(super) fn refused(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.refused.lock().expect("no panic while locked")
    }
}
