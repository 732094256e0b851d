//! Answers a report that is asked again, with nothing running and nothing new, as it was answered
//! the last time. Starting the engine would take several times as long as all the rest.

use jiff::Timestamp;
use tokenledger_exporter::{Options, Trust, is_up_to_date};
use tokenledger_store::{Memo, has_noticed};

use super::Name;
use super::order::{Answer, Order};
use crate::catch_up;
use crate::config::Context;
use crate::ledger::source::Source;
use crate::ledger::store_lock::StoreLock;
use crate::ledger::{Ledger, open};

/// The ledger is opened at least this often, since retention is applied then.
const LIFETIME_SECONDS: i64 = 3600;

pub struct Repeat {
    /// With the last export's habits.
    context: Context,
    options: Options,
    memo: Memo,
}

impl Repeat {
    /// `None` unless the report is of this home's embedded ledger, and depends on no clock but the date.
    pub fn of(context: &Context, order: &Order) -> Option<Self> {
        use Name::{Daily, Models, Monthly, Projects, Usage, Weekly};
        let is_a_sum = matches!(
            order.name,
            Daily(_) | Weekly(_) | Monthly(_) | Usage(_) | Models(_) | Projects(_)
        );
        if !is_a_sum || !context.settings.catch_up || open::is_on_server(&context.settings) {
            return None;
        }
        let context = catch_up::continued(context, true);
        let (options, scope) =
            (context.client().options().ok()?, order.asked.clone().scope().ok()?);
        let sender = (&options.machine, options.names.hash("salt"));
        let time = (scope.today(), Timestamp::now().as_second() / LIFETIME_SECONDS);
        let question = serde_json::to_string(&(order, &context.settings, sender, time)).ok()?;
        let prices = open::price_files(&context.home);
        let inputs = [std::env::current_exe().ok()?, prices.own, prices.catalogue];
        let (ledger, decisions) =
            (open::embedded_folder(&context.home), open::decisions(&context).ok()?);
        Some(Self { memo: Memo::new(&ledger, decisions, &question, &inputs), context, options })
    }

    pub fn recall(&self) -> Option<Answer> {
        let Self { context, options, memo } = self;
        memo.recall::<Answer>()?;
        let to =
            context.client().destination().ok().filter(|to| to.trust() == Trust::OwnStopped)?;
        // Read again afterwards: whatever was delivered meanwhile has removed it.
        is_up_to_date(options, &to).ok()?.then(|| memo.recall())?
    }

    /// Closes `source`, and gives what keeps others from opening it before [`Self::keep`].
    pub fn close(source: Source) -> Option<StoreLock> {
        match source {
            Source::Here(Ledger::Opened { _lock: lock, .. }) => lock,
            _ => None,
        }
    }

    /// An answer that came with a warning is not kept, since the warning would be lost.
    pub fn keep(&self, answer: &Answer, _held: StoreLock) {
        if !has_noticed() {
            let _ = self.memo.keep(answer);
        }
    }
}
