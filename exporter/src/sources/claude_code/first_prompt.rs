//! Takes a ticket id, and nothing else, from a session's first prompt.

use tokenledger_proto::records::SessionTicket;

use super::line::Line;
use super::parser::{Origin, Parser};
use crate::ticket::ticket_in_prompt;

impl Parser<'_> {
    pub(super) fn first_prompt(&mut self, line: &Line<'_>, origin: Origin) {
        if self.is_side_file || line.is_sidechain.is_true() {
            self.state.has_had_prompt = true;
            return;
        }
        let content = line.message.content;
        let blocks = content.items().into_iter().map(|block| block.get("text").text());
        let texts: Vec<_> = blocks.chain([content.text()]).collect();
        // The client writes its notices, and commands such as /clear, as user records too.
        let is_command =
            |text: &str| text.starts_with("<local-command") || text.contains("<command-args></");
        let is_typed = texts.iter().any(|text| !text.is_empty() && !is_command(text));
        if !is_typed || line.get("isMeta").is_true() || line.get("isCompactSummary").is_true() {
            return;
        }
        self.state.has_had_prompt = true;
        if self.options.ticket_from_prompt
            && let Some(ticket) = texts.iter().find_map(|text| ticket_in_prompt(text))
        {
            let (Origin { time, session_id, .. }, ticket) =
                (origin, self.options.names.name(ticket));
            self.found.records.add(&SessionTicket { time, session_id, ticket });
        }
    }
}
