//! What the HTTP status of a failed request says of its cause.

/// A category of `ApiError`'s.
pub(super) fn category(status: u64) -> Option<&'static str> {
    match status {
        429 => Some("rate_limit"),
        401 | 403 => Some("authentication_failed"),
        402 => Some("billing"),
        400..=499 => Some("invalid_request"),
        529 => Some("overloaded"),
        500..=599 => Some("server_error"),
        _ => None,
    }
}
