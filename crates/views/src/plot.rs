//! A plot over time, as SVG.

use crate::{figure::seconds, html, page::Html};

const WIDTH: f64 = 540.0;
const HEIGHT: f64 = 190.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 24.0;

/// A name, the class that colours it, and a value for each step in which there is one.
pub(crate) type Line<'a> = (&'a str, &'a str, Vec<Option<f64>>);

/// A round distance between about four marks that reach `most`.
fn spacing(most: f64) -> f64 {
    let power = 10f64.powf((most / 4.0).log10().floor());
    [1.0, 2.0, 2.5, 5.0, 10.0]
        .into_iter()
        .map(|times| times * power)
        .find(|step| step * 4.0 >= most)
        .unwrap_or(most)
}

/// The same for seconds, which are round in minutes and hours.
fn time_spacing(most: f64) -> f64 {
    let round = [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0];
    match round.into_iter().find(|step| step * 5.0 >= most) {
        _ if most <= 40.0 => spacing(most),
        Some(step) => step,
        None => spacing(most / 3600.0).ceil() * 3600.0,
    }
}

fn round_time(time: f64) -> String {
    seconds(time).replace(" 00s", "").replace(" 00m", "")
}

/// What the values of a plot are.
#[derive(Clone, Copy)]
pub(crate) enum Scale {
    Time,
    Other(fn(f64) -> String),
}

/// Plots `lines` over steps of equal length that reach up to `end`.
pub(crate) fn plot(title: &str, end: f64, scale: Scale, lines: &[Line<'_>]) -> Html {
    // A line that never leaves the axis would only hide another.
    let shown: Vec<_> = lines
        .iter()
        .filter(|(.., values)| values.iter().flatten().any(|&value| value > 0.0))
        .collect();
    let Some(most) =
        shown.iter().flat_map(|(.., values)| values.iter().flatten().copied()).reduce(f64::max)
    else {
        return Html::default();
    };
    let (step, label): (_, fn(f64) -> String) = match scale {
        Scale::Time => (time_spacing(most), round_time),
        Scale::Other(label) => (spacing(most), label),
    };
    let marks = (most / step).ceil();
    let (x, y) = (
        |share: f64| LEFT + (RIGHT - LEFT) * share,
        |value: f64| BOTTOM - (BOTTOM - TOP) * value / (marks * step),
    );
    let mut svg = Html::default();
    for value in (0..=marks as u32).map(|mark| f64::from(mark) * step) {
        svg += html!(
            "<path class=\"grid\" d=\"M{} {y:.1}H{}\"/><text class=\"muted\" x=\"{}\" y=\"{y:.1}\" dy=\"4\" text-anchor=\"end\">{}</text>",
            LEFT, RIGHT, LEFT - 8.0, label(value); y = y(value)
        );
    }
    let time_step = time_spacing(end);
    for at in (0..=(end / time_step) as u32).map(|mark| f64::from(mark) * time_step) {
        let label = round_time(at);
        svg += html!(
            "<text class=\"muted\" x=\"{:.1}\" y=\"{}\" text-anchor=\"middle\">{}</text>",
            x(at / end),
            HEIGHT - 6.0,
            label
        );
    }
    for (_, class, values) in &shown {
        let point = |(at, value): (usize, &Option<f64>)| {
            Some((x((at as f64 + 0.5) / values.len() as f64), y((*value)?)))
        };
        let points: Vec<_> = values.iter().enumerate().filter_map(point).collect();
        let path: Html = points.iter().map(|&(x, y)| html!("{:.1},{:.1} ", x, y)).collect();
        let (first, last) = (
            points.first().map_or(LEFT, |point| point.0),
            points.last().map_or(LEFT, |point| point.0),
        );
        svg += html!(
            "<g class=\"{}\"><polygon points=\"{:.1},{low} {path}{:.1},{low}\"/><polyline points=\"{path}\"/>",
            class, first, last; low = BOTTOM, path = &path
        );
        // A line through so few points would be hard to see, or no line at all.
        for &(x, y) in points.iter().filter(|_| points.len() < 8) {
            svg += html!("<circle cx=\"{:.1}\" cy=\"{:.1}\" r=\"3\"/>", x, y);
        }
        svg += html!("</g>");
    }
    let keys: Html = shown
        .iter()
        .filter(|(name, ..)| !name.is_empty())
        .map(|(name, class, _)| html!("<span class=\"key {}\">{}</span> ", class, name))
        .collect();
    html!(
        "<figure class=\"plot\"><figcaption><h3>{title}</h3><span>{}</span></figcaption>\
         <svg viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{title}\">{}</svg></figure>\n",
        keys, WIDTH, HEIGHT, svg; title = title
    )
}
