//! Keeping keys out of what is shown.

use std::{borrow::Cow, env, sync::OnceLock};

use remuda::{Engine, InputReport, Text};
use remuda_policy::Masker;
use remuda_team::TeamSpec;

use crate::stored::Stored;

static MASKER: OnceLock<Masker> = OnceLock::new();

/// What masks a run's secrets: the values that its variables have here, and those that they had.
pub(crate) fn of(run: &Stored) -> Masker {
    let values = run.secrets.iter().filter_map(|name| env::var(name).ok());
    Masker::new(values).recognising(&run.fingerprints)
}

/// Masks the secrets of `run` from now on. A command calls this once.
pub(crate) fn learn(run: &Stored) {
    MASKER.get_or_init(|| of(run));
}

/// What there is to [`learn`] where no run is stored.
pub(crate) fn named_by(team: &TeamSpec) -> Stored {
    Stored { secrets: team.secret_variables().map(String::from).collect(), ..Stored::default() }
}

/// Notes in `run` what `engine` was built with, and [learns](learn) its secrets.
pub(crate) fn note(run: &mut Stored, engine: &Engine) {
    run.simulated |= engine.is_simulated();
    run.secrets.extend(engine.team().spec().secret_variables().map(String::from));
    run.secrets.sort();
    run.secrets.dedup();
    of(run).fingerprint(&mut run.fingerprints);
    learn(run);
}

pub(crate) fn mask_result(result: &mut InputReport) {
    result.reason.iter_mut().chain(&mut result.detail).for_each(hide);
}

fn hide(text: &mut Text) {
    if let Cow::Owned(masked) = mask(text) {
        *text = masked.into();
    }
}

/// `text` without the values that were learnt, or anything shaped like a key.
pub(crate) fn mask(text: &str) -> Cow<'_, str> {
    masker().mask(text)
}

pub(crate) fn masker() -> &'static Masker {
    static SHAPES: OnceLock<Masker> = OnceLock::new();
    MASKER.get().unwrap_or_else(|| SHAPES.get_or_init(|| Masker::new([])))
}
