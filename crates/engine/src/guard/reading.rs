//! The guards on results, and on messages between agents.

use remuda_policy::guard::{Leak, OnLeak, SeenLinks};
use remuda_runtime::Stamp;
use remuda_types::{AgentId, CallResult, CallStatus, GuardAction, Text};

use crate::worker::Worker;

impl Worker {
    /// The result of a call to `name` as the agent may have it.
    pub(crate) fn observed(
        &self,
        call: u32,
        (name, arguments): (&str, &str),
        mut result: CallResult,
    ) -> CallResult {
        let (frame, tool) = (&*self.frame, self.team().policy().tool_named(name));
        if result.status == CallStatus::Refused
            || tool.is_some_and(|tool| frame.guards().exempt.contains(tool))
        {
            return result;
        }
        let is_model = self.team().agent(self.agent()).model.is_some();
        let source = || format!("the result of `{name}`");
        if let Some(seen) = frame.guards().observe(&result.content, result.label, is_model, source)
        {
            result.content = seen.text.map_or(result.content, Text::from);
            (result.label, result.suspect) = (seen.label, seen.is_suspect);
            for guarding in seen.done {
                if guarding.action == GuardAction::Withheld {
                    result.images = Default::default();
                }
                frame.guarded(Some(call), guarding);
            }
        }
        // What an agent wrote is not given, whoever repeats it.
        if tool.is_some() {
            self.saw_links(&result.content, arguments);
        }
        result
    }

    /// Notes the links that a tool gave, when it was called with these `arguments`.
    pub(crate) fn saw_links(&self, result: &str, arguments: &str) {
        if self.frame.guards().answer.on(Leak::Link) != OnLeak::Allow {
            let links = SeenLinks::of(result, arguments);
            if !links.is_empty() {
                self.frame.tree.links.lock().add(links);
            }
        }
    }

    /// Makes a message what `to` may have of it, and gives its stamp the label that goes with that.
    pub(crate) fn observe_message(
        &self,
        call: Option<u32>,
        to: AgentId,
        from: &mut Stamp,
        text: &mut Text,
    ) {
        let is_for_model = self.team().agent(to).model.is_some();
        let source = || format!("the message to `{}`", self.engine().name(to));
        if let Some(seen) = self.frame.guards().observe(text, from.label(), is_for_model, source) {
            seen.text.into_iter().for_each(|new| *text = new.into());
            from.read(seen.label);
            seen.done.into_iter().for_each(|guarding| self.frame.guarded(call, guarding));
        }
    }
}
