//! Notifications on the desktop of the user who runs this process.

use std::time::Duration;

use notify_rust::Notification;
use tokenledger_proto::wording::line;
use tokio::sync::oneshot;

use super::Failure;
use crate::Message;

const LONGEST_LINE: usize = 300;
const MOST_LINES: usize = 20;

pub(super) async fn send(message: &Message, timeout: Duration) -> Result<(), Failure> {
    let (title, text) = (line(&message.title, LONGEST_LINE), message.text.clone());
    let (done, outcome) = oneshot::channel();
    // The runtime would wait for a blocking task of its own, so a desktop that hangs would keep
    // the process from ending.
    std::thread::spawn(move || done.send(show(&title, &text)));
    let cause = match tokio::time::timeout(timeout, outcome).await {
        Ok(Ok(Ok(()))) => return Ok(()),
        Ok(Ok(Err(error))) => error.to_string(),
        _ => "it gave no answer".into(),
    };
    let advice = "no desktop takes notifications here; log in to a graphical session as this \
                  user, or choose another channel";
    // The bus's address is a path.
    let words = cause.split(' ').filter(|word| !word.contains('/'));
    Err(Failure::new(format!("{advice} ({})", Vec::from_iter(words).join(" ")), &[]))
}

/// A title is never markup.
fn show(title: &str, text: &str) -> notify_rust::error::Result<()> {
    #[cfg(all(unix, not(target_os = "macos")))]
    let takes_markup = notify_rust::get_capabilities()?.iter().any(|it| it == "body-markup");
    #[cfg(not(all(unix, not(target_os = "macos"))))]
    let takes_markup = false;
    // With no sender named, the library asks macOS for a made-up one, which opens a dialog.
    #[cfg(target_os = "macos")]
    let _ = notify_rust::set_application("com.apple.Terminal");
    let body = body(text, takes_markup);
    Notification::new().appname("tokenledger").summary(title).body(&body).show().map(drop)
}

fn body(text: &str, takes_markup: bool) -> String {
    let lines = text.lines().take(MOST_LINES).map(|text| line(text, LONGEST_LINE));
    let text = Vec::from_iter(lines).join("\n");
    match takes_markup {
        true => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        false => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let text = "in <a href='x'>R&D</a>\0\nBasis";
        assert_eq!(body(text, true), "in &lt;a href='x'&gt;R&amp;D&lt;/a&gt; \nBasis");
        assert_eq!(body(text, false), "in <a href='x'>R&D</a> \nBasis");
    }
}
