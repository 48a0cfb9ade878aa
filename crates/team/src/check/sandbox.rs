//! The keys of a sandbox. Its folders are checked with the other roots.

use remuda_policy::FileScope;

use super::Checker;
use crate::{SandboxSpec, problem::quoted, report::At};

impl Checker<'_> {
    pub(super) fn sandbox(&mut self, at: &At<'_>, spec: &SandboxSpec) {
        if let Some(wrapper) = &spec.wrapper {
            if !self.report.doubts(&at.key("wrapper")) {
                self.words(&at.key("wrapper"), wrapper);
            }
            let keys = [
                ("read", !spec.read.is_empty()),
                ("toolchain", !spec.toolchain.is_empty()),
                ("allow_secrets", !spec.allow_secrets.is_empty()),
                ("allow", !spec.allow.is_empty()),
                ("deny", !spec.deny.is_empty()),
                ("memory", spec.memory.is_some()),
                ("processes", spec.processes.is_some()),
            ];
            return self.stray(at, "a `wrapper`, which sets its own limits", &keys);
        }
        self.within(&at.key("memory"), spec.memory_bytes(), 8 << 20..=1 << 50);
        self.within(&at.key("processes"), spec.processes(), 1..=100_000);
        if let Err(why) = FileScope::new(&[], &spec.allow_secrets, 1, false) {
            self.report.error(&at.key("allow_secrets"), why);
        }
        let is_name = |name: &str| {
            !name.is_empty() && !name.contains(|c: char| c == '/' || c.is_whitespace())
        };
        for (key, names) in [("allow", &spec.allow), ("deny", &spec.deny)] {
            for (index, name) in names.iter().enumerate().filter(|(_, name)| !is_name(name)) {
                let message = format!("{} is not the name of a program", quoted(name));
                let added = self.report.error(&at.key(key).index(index), message);
                added.hint("name it with no folder or arguments, as in `git` or `python3*`");
            }
        }
    }
}
