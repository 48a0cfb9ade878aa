//! Medians and ratios, as Markdown.

use anyhow::{Context, Result};
use remuda_workloads::{Figure, Sample, Workload};

use crate::plan::{self, Target};

pub(crate) const HEAD: &str = "\
| workload | figure | Remuda | beside | times better (range) | target |
|---|---|---|---|---|---|
";

/// One side's sample from each round.
pub(crate) struct Series {
    pub(crate) name: &'static str,
    pub(crate) samples: Vec<Sample>,
}

impl Series {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { name, samples: Vec::new() }
    }

    fn values(&self, figure: Figure) -> Result<Vec<f64>> {
        let values = self.samples.iter().map(|sample| sample.get(&figure).copied());
        values.collect::<Option<_>>().with_context(|| format!("a run did not report {figure:?}"))
    }
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(values: &[f64]) -> Self {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let at = |index: usize| sorted.get(index).copied().unwrap_or(f64::NAN);
        let last = sorted.len().saturating_sub(1);
        Self { least: at(0), median: at(last / 2).midpoint(at(last.div_ceil(2))), most: at(last) }
    }
}

/// A row for each figure of a workload, against the best of its rivals.
pub(crate) fn rows(workload: Workload, ours: &Series, theirs: &[Series]) -> Result<String> {
    let mut rows = String::new();
    for &figure in ours.samples.first().into_iter().flat_map(Sample::keys) {
        let (title, places) = style(figure);
        let values = ours.values(figure)?;
        let median = Spread::of(&values).median;
        let against = against(workload, figure, &values, theirs)?;
        rows += &format!("| {workload} | {title} | {median:.places$} | {against} |\n");
    }
    Ok(rows)
}

/// The cells for the peer, the ratio and the target.
fn against(workload: Workload, figure: Figure, ours: &[f64], theirs: &[Series]) -> Result<String> {
    let times_better = |ours: f64, theirs: f64| match figure {
        Figure::MillionMessagesPerSecond => ours / theirs,
        _ => theirs / ours,
    };
    let verdict = |is_met| if is_met { "met" } else { "missed" };
    let times = match plan::target(workload, figure) {
        Some(Target::AtMost(most)) => {
            return Ok(format!("none | | {most}: {}", verdict(Spread::of(ours).median <= most)));
        }
        Some(Target::Times(times)) => Some(times),
        None => None,
    };
    let rivals = theirs.iter().map(|series| Ok((series.name, series.values(figure)?)));
    let cost = |values: &[f64]| times_better(1.0, Spread::of(values).median);
    let rivals = rivals.collect::<Result<Vec<_>>>()?;
    let best = rivals.into_iter().min_by(|(_, a), (_, b)| cost(a).total_cmp(&cost(b)));
    let Some((name, theirs)) = best else { return Ok("none | |".into()) };
    let ratios: Vec<_> = ours.iter().zip(&theirs).map(|(&a, &b)| times_better(a, b)).collect();
    let Spread { least, median: ratio, most } = Spread::of(&ratios);
    let target =
        times.map_or("none".into(), |times| format!("{times}: {}", verdict(ratio >= times)));
    let (median, places) = (Spread::of(&theirs).median, style(figure).1);
    Ok(format!("{median:.places$} ({name}) | **{ratio:.2}** ({least:.2} to {most:.2}) | {target}"))
}

/// A figure's title and decimal places.
fn style(figure: Figure) -> (&'static str, usize) {
    match figure {
        Figure::CpuMicrosPerCall => ("CPU per model call, µs", 1),
        Figure::CpuMicrosPerTask => ("CPU per task, µs", 1),
        Figure::CpuMicrosPerDecision => ("CPU per decision, µs", 2),
        Figure::PeakMebibytes => ("peak memory, MiB", 0),
        Figure::MillionMessagesPerSecond => ("million messages a second", 2),
        Figure::MillisToShow => ("opening for `show`, ms", 0),
        Figure::MillisToResume => ("opening for `resume`, ms", 0),
        Figure::BytesPerAgent => ("bytes per agent", 0),
    }
}
