//! One call to a model.

use std::time::Duration;

use opentelemetry::logs::AnyValue;

use crate::{Context, pipeline};

/// One call's usage. It holds only names and counts, so no content can leave through it.
#[derive(Debug, Clone, Default)]
#[must_use = "a call counts once it is recorded"]
pub struct Call {
    provider: String,
    model: String,
    response_id: Option<String>,
    duration: Option<Duration>,
    input: Option<u64>,
    output: Option<u64>,
    cache_read: Option<u64>,
    cache_write: Option<u64>,
    cache_write_1h: Option<u64>,
    reasoning: Option<u64>,
    audio_input: Option<u64>,
    audio_output: Option<u64>,
    image_input: Option<u64>,
    image_output: Option<u64>,
}

macro_rules! counts {
    ($($(#[$doc:meta])* $class:ident,)*) => {$(
        $(#[$doc])*
        pub fn $class(self, tokens: u64) -> Self {
            Self { $class: Some(tokens), ..self }
        }
    )*};
}

impl Call {
    /// A call to `model`, as the API's answer names it, at a provider such as `anthropic`.
    pub fn new(provider: impl Into<String>, model: impl Into<String>) -> Self {
        Self { provider: provider.into(), model: model.into(), ..Self::default() }
    }

    /// The answer's id. With it, a call that something else also reports counts once.
    pub fn response_id(self, id: impl Into<String>) -> Self {
        Self { response_id: Some(id.into()), ..self }
    }

    /// How long the call took.
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration: Some(duration), ..self }
    }

    counts! {
        /// Input tokens without the cache, as Anthropic counts them. From OpenAI's
        /// `prompt_tokens`, take away `cached_tokens`.
        input,
        /// All output tokens, reasoning included.
        output,
        /// Tokens read from the cache.
        cache_read,
        /// All tokens written to the cache.
        cache_write,
        /// The part of the cache writes that lasts an hour.
        cache_write_1h,
        /// The part of the output that was reasoning.
        reasoning,
        /// The part of the input that was audio.
        audio_input,
        /// The part of the output that was audio.
        audio_output,
        /// The part of the input that was images.
        image_input,
        /// The part of the output that was images.
        image_output,
    }

    /// Queues the call under [`Context::current`], as ending now.
    pub fn record(self) {
        if !pipeline::is_active() {
            return;
        }
        // The conventions count the cache within the input.
        let prompt = [self.input, self.cache_read, self.cache_write].into_iter().flatten();
        let milliseconds = self.duration.and_then(|duration| duration.as_millis().try_into().ok());
        let numbers = [
            ("gen_ai.usage.input_tokens", prompt.reduce(u64::saturating_add)),
            ("gen_ai.usage.output_tokens", self.output),
            ("gen_ai.usage.cache_read.input_tokens", self.cache_read),
            ("gen_ai.usage.cache_write.input_tokens", self.cache_write),
            ("tokenledger.usage.cache_write_1h.input_tokens", self.cache_write_1h),
            ("gen_ai.usage.reasoning.output_tokens", self.reasoning),
            ("gen_ai.usage.audio.input_tokens", self.audio_input),
            ("gen_ai.usage.audio.output_tokens", self.audio_output),
            ("gen_ai.usage.image.input_tokens", self.image_input),
            ("gen_ai.usage.image.output_tokens", self.image_output),
            ("tokenledger.duration_ms", milliseconds),
        ];
        let numbers = numbers.into_iter().filter_map(|(key, number)| {
            Some((key, AnyValue::Int(number?.try_into().unwrap_or(i64::MAX))))
        });
        let id = self.response_id.filter(|id| !id.is_empty());
        let names = [
            ("gen_ai.operation.name", "chat".into()),
            ("gen_ai.provider.name", self.provider.into()),
            ("gen_ai.response.model", self.model.into()),
            ("gen_ai.response.id", id.unwrap_or_else(pipeline::random_id).into()),
        ];
        let event = "gen_ai.client.inference.operation.details";
        pipeline::emit(event, Context::current(), names.into_iter().chain(numbers));
    }
}
