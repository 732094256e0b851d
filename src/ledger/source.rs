//! Where reports get their answers: this home's ledger, or another machine's receiver.

use anyhow::Result;

use super::Ledger;
use super::elsewhere::Elsewhere;
use crate::catch_up;
use crate::config::Context;

#[cfg_attr(windows, allow(clippy::large_enum_variant, reason = "a command has one"))]
pub enum Source {
    /// If it is the embedded ledger and no receiver runs, no other command can open it meanwhile.
    Here(Ledger),
    Elsewhere(Elsewhere),
}

impl Source {
    /// With this machine's latest usage in it.
    pub async fn current(context: &Context) -> Result<Self> {
        Self::caught_up(context, Elsewhere::of(context)?).await
    }

    /// As `current`, for a caller that has already chosen. `None` is this home's ledger.
    pub async fn caught_up(context: &Context, elsewhere: Option<Elsewhere>) -> Result<Self> {
        match elsewhere {
            Some(receiver) => {
                catch_up::elsewhere(context, &receiver).await;
                Ok(Self::Elsewhere(receiver))
            }
            None => catch_up::here(context).await.map(Self::Here),
        }
    }
}
