//! The `remember` and `recall` tools. They run here, since an entry takes its shelf and its label from
//! the task, and no argument can choose either.

use remuda_journal::{JournalError, Memories, Shelf, Version};
use remuda_policy::{
    Permit, Proposal, Reach, Ruling,
    guard::{MEMORY_CHANGE, differs_sharply, words_of},
};
use remuda_team::Builtin;
use remuda_tools::Output;
use remuda_types::{EventKind, Label, Scope, Text, ToolId, unix_ms};
use serde_json::{Value, json};

use crate::{gate::Proposed, worker::Worker};

/// How many live entries one shelf holds.
const SHELF_ENTRIES: usize = 1000;
/// How many one call recalls.
const RECALLED: usize = 20;

fn key_of(text: &Value) -> Text {
    Shelf::key(text.as_str().unwrap_or_default())
}

impl Worker {
    fn shelf(&self, scope: Scope) -> (&dyn Memories, Shelf) {
        let (run, engine) = (&self.frame.tree.run, self.engine());
        let within = match scope {
            Scope::Task => {
                format!("{}/{}", run.log.run, self.frame.origin.input.index() + 1).into()
            }
            Scope::Run => run.log.run.0.clone(),
            Scope::Team => engine.team.identity().into(),
            Scope::User => Text::default(),
        };
        let store: &dyn Memories = match engine.journal.is_some() || scope.is_lasting() {
            true => &*engine.memories,
            false => &run.shelves,
        };
        (store, Shelf { tenant: run.tenant.clone(), user: run.principal.clone(), scope, within })
    }

    /// The same proposal, to be held if it would replace a lasting memory by something far from it.
    pub(crate) fn held_if_sharp(&self, tool: ToolId, proposal: Proposal) -> Proposal {
        let scope = match self.team().policy().contract(tool).reach {
            Reach::Memory(scope) if scope.is_lasting() => scope,
            _ => return proposal,
        };
        let ((store, shelf), arguments) = (self.shelf(scope), proposal.arguments());
        let new = arguments["value"].as_str().unwrap_or_default();
        let is_sharp = |(_, old): &(Text, Version)| {
            old.live(unix_ms()).is_some_and(|old| differs_sharply(old, new))
        };
        let key = key_of(&arguments["key"]);
        let why = match store.standing(&shelf, Some(&key)) {
            Ok(old) if !old.iter().any(is_sharp) => return proposal,
            Ok(_) => format!(
                "This value differs sharply from the one that it would replace in the memory {}, so a \
                 person must approve it.",
                shelf.id(&key)
            ),
            Err(_) => {
                "The value that this would replace cannot be read, so a person must approve it."
                    .into()
            }
        };
        proposal.hold(Ruling { rule: MEMORY_CHANGE.into(), why: why.into() })
    }

    /// Runs a call to one of the two, and gives the label of what it has read.
    pub(crate) async fn recollect(&self, proposed: Proposed, permit: Permit) -> (Output, Label) {
        let (spec, arguments) = (self.team().tool_spec(proposed.tool), permit.into_arguments());
        let done = match spec.builtin {
            Some(Builtin::Remember) => {
                self.remember(proposed, &arguments).await.map(|it| (it, Label::CLEAN))
            }
            _ => self.recall(proposed, &arguments),
        };
        // The journal's words name its path, which is nothing to a model.
        done.unwrap_or_else(|_| (Output::error("The memory could not be reached."), Label::CLEAN))
    }

    async fn remember(
        &self,
        proposed: Proposed,
        arguments: &Value,
    ) -> Result<Output, JournalError> {
        let (spec, now) = (self.team().tool_spec(proposed.tool), unix_ms());
        let ((store, shelf), key) = (self.shelf(spec.memory_scope()), key_of(&arguments["key"]));
        let is_live = |(_, version): &&(Text, Version)| version.live(now).is_some();
        if key.is_empty() {
            return Ok(Output::error("The key is blank."));
        }
        if !store.standing(&shelf, Some(&key))?.iter().any(|it| is_live(&it))
            && store.standing(&shelf, None)?.iter().filter(is_live).count() >= SHELF_ENTRIES
        {
            return Ok(Output::refused(format!(
                "This memory is full: it has {SHELF_ENTRIES} entries."
            )));
        }
        let version = Version {
            value: arguments["value"].as_str().map(Text::from),
            label: proposed.label,
            source: format!("{}/{}", self.team().spec().name, self.name()).into(),
            run: Some(self.frame.tree.run.log.run.clone()),
            call: Some((self.frame.origin.task.0, proposed.call)),
            written_unix_ms: now,
            expires_unix_ms: spec
                .memory_expiry()
                .map(|time| now.saturating_add(time.as_millis() as u64)),
        };
        store.write(shelf, key, version).await?;
        Ok(Output::ok("Remembered."))
    }

    /// The entries with the query for a key, or else those that share the most words with it.
    fn recall(
        &self,
        proposed: Proposed,
        arguments: &Value,
    ) -> Result<(Output, Label), JournalError> {
        let (spec, query, now) =
            (self.team().tool_spec(proposed.tool), key_of(&arguments["query"]), unix_ms());
        let live = |key: Option<&str>| {
            let mut found = Vec::new();
            for scope in spec.recalled_scopes() {
                let (store, shelf) = self.shelf(scope);
                let entries = store.standing(&shelf, key)?.into_iter();
                found.extend(
                    entries
                        .filter(|(_, it)| it.live(now).is_some())
                        .map(|(key, it)| (scope, key, it)),
                );
            }
            Ok::<_, JournalError>(found)
        };
        let mut found = live(Some(&query))?;
        if found.is_empty() {
            let wanted = words_of(&query);
            let score = |(_, key, version): &(Scope, Text, Version)| {
                let text = [key, version.value.as_deref().unwrap_or_default()].join(" ");
                (words_of(&text).intersection(&wanted).count(), version.written_unix_ms)
            };
            let mut scored: Vec<_> = live(None)?.into_iter().map(|it| (score(&it), it)).collect();
            scored.retain(|((shared, _), _)| *shared > 0 || wanted.is_empty());
            scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
            found = scored.into_iter().map(|(_, entry)| entry).collect();
        }
        let (mut lines, mut label, mut room) =
            (Vec::new(), Label::CLEAN, spec.max_result_bytes() as usize);
        for (scope, key, version) in found.iter().take(RECALLED) {
            let line = json!({"key": key, "value": version.value, "scope": scope}).to_string();
            let Some(left) = room.checked_sub(line.len() + 1) else { break };
            (room, label) = (left, label.join(version.label));
            lines.push(line);
        }
        match found.len() - lines.len() {
            0 if lines.is_empty() => lines.push("Nothing is remembered about that.".into()),
            0 => {}
            more => {
                lines.push(format!("[{more} more are left out. Give a query that is narrower.]"))
            }
        }
        if label != Label::CLEAN {
            self.frame.tree.may_read(label.sensitivity);
            self.frame.emit(EventKind::Inherited { call: proposed.call, label });
        }
        Ok((Output::ok(lines.join("\n")), label))
    }
}
