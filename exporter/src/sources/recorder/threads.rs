//! For a file in which a session's main thread and its subagents take turns.

use serde::{Deserialize, Serialize};

use super::{Recorder, Thread};
use crate::sources::clean;

/// Beyond this many, the subagent that has been silent for longest is forgotten.
const MAX_WAITING: usize = 64;

/// Those that the recorder is not on, the latest last.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::sources) struct Threads(Vec<Thread>);

impl Threads {
    /// An empty `agent_id` is the main thread. A subagent that is new begins at `time_ms`, in the
    /// session's place: `parent` and `agent_type` matter only then.
    pub(in crate::sources) fn turn_to(
        &mut self,
        agent_id: &str,
        (parent, agent_type): (&str, &str),
        time_ms: i64,
        recorder: &mut Recorder<'_>,
    ) {
        let (id, present) = (clean::id(agent_id), &recorder.thread);
        if present.agent_id == id {
            return;
        }
        if let Some(place) = self.0.iter().position(|it| it.agent_id == id) {
            let known = self.0.remove(place);
            return self.0.push(recorder.switch(known));
        }
        let main = self.0.iter().find(|it| it.agent_id.is_empty()).unwrap_or(present);
        let new = Thread {
            since_ms: time_ms,
            cause_ms: None,
            prompt_ms: None,
            open_calls: Vec::new(),
            ..main.clone()
        };
        self.0.push(recorder.switch(new));
        recorder.begin_subagent(agent_id, parent, agent_type);
        if self.0.len() > MAX_WAITING {
            self.0.remove(usize::from(self.0[0].agent_id.is_empty()));
        }
    }
}
