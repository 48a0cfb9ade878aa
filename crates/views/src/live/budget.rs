//! A budget, and how fast it goes.

use remuda_types::{Limits, Usage};

use super::Board;
use crate::{
    figure::{dollars, percent, short},
    html,
    page::{Html, Tone},
    plot::{Scale, plot},
};

const STEPS: u32 = 96;

/// A resource's name, its limit, how much of it a usage is, and how it is written.
type Resource = (&'static str, Option<f64>, fn(&Usage) -> f64, fn(f64) -> String);

fn resources(limits: &Limits) -> [Resource; 4] {
    let count = |limit: Option<u64>| limit.map(|limit| limit as f64);
    [
        ("Tokens", count(limits.tokens), |usage| usage.tokens() as f64, short),
        ("Cost", limits.usd.map(|usd| usd.dollars()), |usage| usage.usd.dollars(), dollars),
        ("Model calls", count(limits.model_calls), |usage| usage.model_calls as f64, short),
        ("Tool calls", count(limits.tool_calls), |usage| usage.tool_calls as f64, short),
    ]
}

fn share(spent: f64, limit: f64) -> f64 {
    if limit > 0.0 { (spent / limit).min(1.0) } else { 1.0 }
}

/// A bar for each limit. Money is left out until some has been spent, since a model may have no price.
pub fn meters(limits: &Limits, usage: &Usage) -> Html {
    let meter = |(name, limit, of, shown): Resource| {
        let (limit, spent) =
            (limit?, Some(of(usage)).filter(|&spent| spent > 0.0 || name != "Cost")?);
        let used = share(spent, limit);
        let tone = match used {
            0.9.. => Tone::Bad,
            0.7.. => Tone::Warn,
            _ => Tone::Good,
        };
        Some(html!(
            "<div class=\"meter {}\" title=\"{} used\"><span>{}</span><span><b>{}</b> of {}</span><i><i style=\"width:{:.1}%\"></i></i></div>",
            tone,
            percent(used),
            name,
            shown(spent),
            shown(limit),
            used * 100.0
        ))
    };
    resources(limits).into_iter().filter_map(meter).collect()
}

/// What was left, over the run's time, of the limit that is nearest to its end.
pub fn burn_down(board: &Board) -> Html {
    let totals = board.summary().totals();
    let limited = resources(&totals.limits)
        .into_iter()
        .filter_map(|(name, limit, of, shown)| Some((name, limit?, of, shown)));
    let nearest = limited
        .max_by(|a, b| share(a.2(&totals.usage), a.1).total_cmp(&share(b.2(&totals.usage), b.1)));
    let Some((name, limit, of, shown)) = nearest.filter(|_| !board.elapsed().is_zero()) else {
        return Html::default();
    };
    let left = |step: u32| {
        let until = board.elapsed() / STEPS * step;
        let before = board.spend.iter().take_while(|(at, _)| *at <= until).last();
        let spent = if step == STEPS {
            totals.usage
        } else {
            before.map(|(_, spent)| *spent).unwrap_or_default()
        };
        Some((limit - of(&spent)).max(0.0))
    };
    let line = ("", "c2", (1..=STEPS).map(left).collect());
    plot(&format!("{name} left"), board.elapsed().as_secs_f64(), Scale::Other(shown), &[line])
}
