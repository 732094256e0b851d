//! The page on which a person approves the code that their own machine's `login` printed.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Form};
use serde::Deserialize;
use tokenledger_access::api::Applicant;
use tokenledger_access::{Denied, Viewer};

use crate::Site;
use crate::plain_page::{anchor, escape, plain_page};

pub(crate) const PAGE: &str = "approve";
/// No address fills it in, so that a link from a stranger cannot lead to their machine's approval.
const QUESTION: &str = "<form method=post><p><label>The code that <code>tokenledger login</code> \
    printed on your machine<br><input name=code required autofocus autocomplete=off></label> \
    <button>Continue</button></p></form>";

#[derive(Deserialize)]
pub(crate) struct Answer {
    code: String,
    #[serde(default)]
    is_confirmed: bool,
}

pub(crate) async fn ask() -> Response {
    plain_page(StatusCode::OK, "Add your machine", QUESTION)
}

pub(crate) async fn answer(
    State(site): State<Arc<Site>>,
    Extension(viewer): Extension<Viewer>,
    Form(Answer { code, is_confirmed }): Form<Answer>,
) -> Response {
    let page = async {
        if !is_confirmed {
            return Ok(confirmation(site.access.inspect_as_viewer(&viewer, &code).await?, &code));
        }
        let machine = site.access.approve_as_viewer(&viewer, &code).await?;
        let onward = format!("<p>{}</p>", anchor("overview", "Go to the dashboards"));
        Ok(plain_page(StatusCode::OK, &format!("Approved {}", machine.name), &onward))
    };
    page.await
        .unwrap_or_else(|denied: Denied| plain_page(denied.status(), &denied.to_string(), QUESTION))
}

fn confirmation(Applicant { name, os, address, workspace, .. }: Applicant, code: &str) -> Response {
    let facts = [("Machine", name), ("OS", os), ("Address", address), ("Workspace", workspace)];
    let facts = facts.map(|(term, text)| format!("<dt>{term}<dd>{}", escape(&text))).concat();
    let body = format!(
        "<dl>{facts}</dl><p>It will report usage as yours, and can read yours. Approve it only \
         if you ran <code>tokenledger login</code> on it yourself.</p>\
         <form method=post><input type=hidden name=code value=\"{}\">\
         <button name=is_confirmed value=true>Approve</button> {}</form>",
        escape(code),
        anchor("overview", "Cancel")
    );
    plain_page(StatusCode::OK, "Is this your machine?", &body)
}
