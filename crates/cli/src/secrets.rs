//! Keeping keys out of what is shown.

use std::{borrow::Cow, collections::BTreeSet, env, sync::OnceLock};

use remuda_policy::Masker;
use remuda_team::TeamSpec;

static MASKER: OnceLock<Masker> = OnceLock::new();

/// The environment variables that a team's models and tools are given.
pub(crate) fn variables(team: &TeamSpec) -> impl Iterator<Item = String> {
    let keys = team.models.values().filter_map(|model| model.key_env().map(String::from));
    keys.chain(team.tools.values().flat_map(|tool| tool.env.iter().cloned()))
}

/// Masks the values of these variables from now on. A command calls this once.
pub(crate) fn learn<'a>(variables: impl IntoIterator<Item = &'a String>) {
    let variables: BTreeSet<_> = variables.into_iter().collect();
    MASKER.get_or_init(|| Masker::new(variables.iter().filter_map(|name| env::var(name).ok())));
}

/// `text` without the values that were learnt, or anything shaped like a key.
pub(crate) fn mask(text: &str) -> Cow<'_, str> {
    masker().mask(text)
}

pub(crate) fn masker() -> &'static Masker {
    static SHAPES: OnceLock<Masker> = OnceLock::new();
    MASKER.get().unwrap_or_else(|| SHAPES.get_or_init(|| Masker::new([])))
}
