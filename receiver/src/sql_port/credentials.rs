//! The three ways in which ClickHouse's clients give a user and a password.

use axum::http::HeaderMap;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use subtle::ConstantTimeEq;
use tokenledger_access::header_text;

use super::failure::Failure;
use super::{Arguments, READER};
use crate::transport::refuse_foreign_origin;

pub(super) fn check(
    headers: &HeaderMap,
    arguments: &Arguments,
    password: &str,
) -> Result<(), Failure> {
    refuse_foreign_origin(headers).map_err(|_| Failure::FromWebPage)?;
    let given = given(headers, arguments).unwrap_or_default();
    let is_right = given.ct_eq(format!("{READER}:{password}").as_bytes());
    if is_right.into() { Ok(()) } else { Err(Failure::Unauthenticated) }
}

/// `user:password`
fn given(headers: &HeaderMap, arguments: &Arguments) -> Option<Vec<u8>> {
    if let Some(user) = headers.get("x-clickhouse-user") {
        return Some([user.as_bytes(), headers.get("x-clickhouse-key")?.as_bytes()].join(&b':'));
    }
    if let Some((scheme, encoded)) = header_text(headers, "authorization").split_once(' ')
        && scheme.eq_ignore_ascii_case("basic")
    {
        return STANDARD.decode(encoded.trim()).ok();
    }
    Some(format!("{}:{}", arguments.get("user")?, arguments.get("password")?).into())
}
