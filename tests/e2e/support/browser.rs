//! A browser's requests to the built-in dashboards.

use reqwest::blocking::{RequestBuilder, Response};
use reqwest::redirect::Policy;
use reqwest::{Method, header};
use serde_json::Value;

use super::http_client;

/// A request that follows no redirect.
pub fn request(method: Method, url: &str) -> RequestBuilder {
    http_client().redirect(Policy::none()).build().unwrap().request(method, url)
}

pub fn follow(link: &str) -> Response {
    request(Method::GET, link).send().unwrap()
}

pub struct Browser {
    /// That of the receiver's HTTP port.
    pub address: String,
    pub cookie: String,
}

impl Browser {
    #[track_caller]
    pub fn sign_in(link: &str) -> Self {
        let reply = follow(link);
        assert_eq!(reply.status(), 303, "{}", reply.text().unwrap());
        let cookie = reply.headers()[header::SET_COOKIE].to_str().unwrap();
        Self {
            address: link.split_once("/dashboards/").unwrap().0.into(),
            cookie: cookie.split(';').next().unwrap().into(),
        }
    }

    /// `path` is below `/dashboards/`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}/dashboards/{path}", self.address);
        request(method, &url).header(header::COOKIE, &self.cookie)
    }

    /// The rows of `api/PATH`, once the ledger is current, which a page sees to first.
    #[track_caller]
    pub fn rows(&self, path: &str, choices: &Value) -> Value {
        assert_eq!(self.request(Method::GET, "api/ledger").send().unwrap().status(), 200);
        let reply =
            self.request(Method::POST, &format!("api/{path}")).json(choices).send().unwrap();
        let (status, mut answer) = (reply.status(), reply.json::<Value>().unwrap());
        assert_eq!(status, 200, "{path}: {answer}");
        answer["data"].take()
    }
}
