//! Spans, metrics and logs, as the environment and `--log` ask for them.

use std::{
    io,
    sync::{Once, OnceLock},
    time::Duration,
};

use remuda::{Fingerprint, Team, Telemetry};
use remuda_team::printable;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt};

use crate::{out, text};

static TELEMETRY: OnceLock<Option<Telemetry>> = OnceLock::new();

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Level {
    Info,
    Warn,
}

#[derive(clap::Args)]
pub(crate) struct Logs {
    /// Log each step to stderr with its trace id, in place of progress
    #[arg(long, env = "REMUDA_LOG", value_name = "FORMAT", ignore_case = true)]
    log: Option<Format>,
    /// With --log: all steps, or only those that went wrong
    #[arg(
        long,
        env = "REMUDA_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info",
        ignore_case = true
    )]
    log_level: Level,
}

impl Logs {
    pub(crate) fn are_on(&self) -> bool {
        self.log.is_some()
    }

    /// `team`, with its runs traced and logged, and the secrets of earlier sessions masked.
    pub(crate) fn trace(&self, team: Team, secrets: &[Fingerprint]) -> Team {
        let telemetry = TELEMETRY.get_or_init(|| {
            self.subscribe();
            // The variables are often set for a whole machine, and a run matters more than its trace.
            let telemetry = Telemetry::from_env().or_else(|error| {
                warn(format_args!("nothing is exported, because of {error}"));
                Telemetry::from_variables([("", ""); 0])
            });
            telemetry.ok()
        });
        let telemetry = telemetry.clone().map(|telemetry| telemetry.recognising(secrets));
        telemetry.into_iter().fold(team, Team::telemetry)
    }

    fn subscribe(&self) {
        let Some(format) = self.log else { return };
        let level = match self.log_level {
            Level::Info => LevelFilter::INFO,
            Level::Warn => LevelFilter::WARN,
        };
        let lines =
            fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
        let lines = match format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        let ours = Targets::new().with_target("remuda", level);
        let _ = tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(lines).with(ours),
        );
    }
}

/// Flushes when it is dropped, so that an error or a panic does too.
pub(crate) struct Flush(pub(crate) Duration);

impl Drop for Flush {
    fn drop(&mut self) {
        static REPORTED: Once = Once::new();
        let Some(Some(telemetry)) = TELEMETRY.get() else { return };
        let delivery = telemetry.flush_within(self.0);
        REPORTED.call_once(|| {
            if delivery.lost > 0 {
                let all = text::counted(delivery.lost + delivery.delivered, "span");
                let why = delivery.why.unwrap_or_default();
                let lost = text::number(delivery.lost);
                warn(format_args!("{lost} of {all} could not be exported: {why}"));
            } else if let Some(why) = delivery.metrics_lost {
                warn(format_args!("metrics could not be exported: {why}"));
            }
        });
    }
}

fn warn(message: std::fmt::Arguments<'_>) {
    out::note(format_args!("warning: {}", printable(&message.to_string())));
}
