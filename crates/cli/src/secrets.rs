//! Keeping keys out of what is shown.

use std::{borrow::Cow, env, sync::OnceLock};

use remuda::{InputReport, Report, Text};
use remuda_policy::Masker;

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

/// Masks the errors and alerts of `report`. Answers and held calls stay exact.
pub(crate) fn mask_report(report: &mut Report) {
    let errors = report.agents.values_mut().flat_map(|agent| &mut agent.last_error);
    let alerts = report.alerts.iter_mut().map(|alert| &mut alert.message);
    report.reason.iter_mut().chain(&mut report.detail).chain(errors).chain(alerts).for_each(hide);
    report.results.iter_mut().for_each(mask_result);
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
