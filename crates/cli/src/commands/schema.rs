//! `remuda schema`.

use crate::{exit::Exit, out};

pub(super) const EXAMPLES: &str = "\
Examples:
  remuda schema > team.schema.json

Then start a team file with:
  # yaml-language-server: $schema=team.schema.json";

pub(super) fn execute() -> Exit {
    out::settle(out::print(&format!("{:#}\n", remuda_team::schema())), Exit::Success)
}
