//! `--output`: each result, written as it finishes.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use remuda::{InputReport, Run};
use same_file::Handle;
use serde::Serialize;

use crate::{exit::Invalid, source, text};

const COLUMNS: &str = "id,status,reason,detail,output,\
    input_tokens,output_tokens,model_calls,tool_calls,usd,estimated,simulated\n";

pub(crate) struct ResultsFile {
    path: PathBuf,
    file: File,
    csv: bool,
    terminal: bool,
    simulated: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    result: &'a InputReport,
    simulated: bool,
}

impl ResultsFile {
    /// Opens `path`, unless it is one of the run's `sources` or holds something.
    pub(crate) fn open(
        path: &Path,
        sources: &[(Option<&Path>, &str)],
        overwrite: bool,
        simulated: bool,
    ) -> Result<Self, Invalid> {
        let refusal = |why: String| Invalid::in_file(path, None, why);
        if path == "-" {
            return Err(Invalid::new("--output needs a file's name")
                .hint("results go to stdout without it; --json makes them JSON"));
        }
        if let Some(own) = identity(path) {
            let same = |source: &Path| identity(source).is_some_and(|other| other == own);
            if let Some((_, what)) = sources.iter().find(|(source, _)| source.is_some_and(same)) {
                return Err(refusal(format!("is {what}, so --output cannot write to it")));
            }
        }
        if !overwrite && path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
            return Err(refusal("already exists and is not empty".into())
                .hint("name another file, or add --overwrite to replace it"));
        }
        let csv = source::has_extension(path, &["csv"]);
        let header = if csv { COLUMNS } else { "" };
        let file = File::create(path)
            .and_then(|mut file| file.write_all(header.as_bytes()).map(|()| file))
            .map_err(|error| refusal(format!("cannot be written: {error}")))?;
        Ok(Self { path: path.into(), terminal: file.is_terminal(), file, csv, simulated })
    }

    /// Writes the run's results. If one cannot be written, it cancels the run and says why.
    pub(crate) async fn keep(mut self, run: Arc<Run>) -> Result<(), String> {
        let mut results = run.results();
        while let Some(result) = results.next().await {
            self.write(&result).map_err(|error| {
                run.cancel();
                let path = self.path.display();
                format!("cannot write to {path}: {error}; the results so far are on stdout")
            })?;
        }
        Ok(())
    }

    /// One unbuffered write for each row, so that a reader or a crash sees whole rows.
    fn write(&mut self, result: &InputReport) -> io::Result<()> {
        let row = if self.csv { self.csv_row(result)? } else { self.json_row(result)? };
        self.file.write_all(&row)
    }

    fn json_row(&self, result: &InputReport) -> io::Result<Vec<u8>> {
        let row = serde_json::to_string(&Row { result, simulated: self.simulated })? + "\n";
        Ok(if self.terminal { text::visible_json(&row) } else { row }.into_bytes())
    }

    fn csv_row(&self, result: &InputReport) -> io::Result<Vec<u8>> {
        let InputReport { id, status, reason, detail, output, usage, .. } = result;
        let words = [reason, detail, output].map(|text| inert(text.as_deref().unwrap_or_default()));
        let counts = [usage.input_tokens, usage.output_tokens, usage.model_calls, usage.tool_calls];
        let mut row = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        row.serialize((
            inert(id),
            status,
            words,
            counts,
            usage.usd,
            usage.estimated,
            self.simulated,
        ))?;
        row.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}

/// What a regular file is under any of its names. Opening anything else could block.
fn identity(path: &Path) -> Option<Handle> {
    if path == "-" {
        return Handle::stdin().ok();
    }
    path.is_file().then(|| Handle::from_path(path).ok())?
}

/// A cell that a spreadsheet shows and does not run.
fn inert(cell: &str) -> Cow<'_, str> {
    let formula = cell.starts_with(['\t', '\r'])
        || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    if formula && !number { format!("'{cell}").into() } else { cell.into() }
}
