//! Whose work the calls in a scope are.

use std::sync::LazyLock;

use opentelemetry::baggage::BaggageExt;
use opentelemetry::context::FutureExt;
use tokenledger_proto::attribution::{CUSTOM_PREFIX, Dimension, MAX_VALUE_BYTES};
use tokenledger_proto::context::{self, CONTEXT_VARIABLE, Entries};

use crate::pipeline;

/// The context of the run that this process is part of.
static INHERITED: LazyLock<Entries> = LazyLock::new(|| {
    context::decode(&pipeline::variable(CONTEXT_VARIABLE).unwrap_or_default()).collect()
});

/// The dimensions and custom attributes that calls are recorded under.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Context(pub(crate) Entries);

macro_rules! dimensions {
    ($($(#[$doc:meta])* $method:ident: $dimension:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(self, value: impl AsRef<str>) -> Self {
            self.with(Dimension::$dimension.attribute().into(), value.as_ref())
        }
    )*};
}

impl Context {
    /// The innermost scope's context, else that of the `tokenledger run` above this process. What
    /// that leaves unsaid comes from OpenTelemetry's baggage, where `enduser.id` is the owner.
    pub fn current() -> Self {
        opentelemetry::Context::map_current(|current| {
            let baggage = current.baggage().iter().filter_map(|(key, (value, _))| {
                Some((context::from_baggage(key.as_str())?.to_owned(), value.to_string()))
            });
            let own = current.get::<Self>().map_or(&*INHERITED, |scope| &scope.0);
            Self(baggage.chain(own.clone()).collect())
        })
    }

    dimensions! {
        /// Names the agent.
        agent: Agent,
        /// Names the kind of task, such as `review`.
        task_type: TaskType,
        /// Says how the work was started, such as `scheduled`.
        run_type: RunType,
        /// Names the ticket.
        ticket: Ticket,
        /// Names the pull request.
        pr: PullRequest,
        /// Names whom the work is for.
        owner: Owner,
        /// Names the part of the agent that is asking, such as `summary`.
        query_source: QuerySource,
    }

    /// Sets a custom attribute, such as the customer.
    pub fn attr(self, key: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.with(format!("{CUSTOM_PREFIX}{}", key.as_ref()), value.as_ref())
    }

    pub(crate) fn with(mut self, key: String, value: &str) -> Self {
        if !value.is_empty() {
            self.0.insert(key, value[..value.floor_char_boundary(MAX_VALUE_BYTES)].to_owned());
        }
        self
    }

    /// Makes this the current context whenever `future` is polled, on whichever thread. A task
    /// that it spawns needs a scope of its own: `Context::current().scope(..)`.
    pub fn scope<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        future.with_context(opentelemetry::Context::current_with_value(self.clone()))
    }

    /// Makes this the current context while `work` runs on this thread.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = opentelemetry::Context::current_with_value(self.clone()).attach();
        work()
    }

    /// The variables that put a child process, such as `claude`, under this context. Pass them to
    /// `Command::envs`. There are none when nothing is configured.
    pub fn child_env(&self) -> impl Iterator<Item = (String, String)> + use<> {
        let variables = || context::child_variables(&self.0, pipeline::variable);
        pipeline::is_active().then(variables).into_iter().flatten()
    }
}
