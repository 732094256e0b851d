//! What filled a session's context.
