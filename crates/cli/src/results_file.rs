//! `--output`: each result, written as it finishes.

use std::{
    borrow::Cow,
    collections::HashSet,
    fs::{self, File},
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use remuda::{InputReport, Run, Status};
use remuda_team::printable;
use same_file::Handle;
use serde::Serialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{answer_columns, exit::Invalid, out, secrets, source, stored::Stored, text};

/// The columns before those of a typed answer, and after them.
const WORDS: [&str; 5] = ["id", "status", "reason", "detail", "output"];
const FIGURES: [&str; 7] =
    ["input_tokens", "output_tokens", "model_calls", "tool_calls", "usd", "estimated", "simulated"];

pub(crate) struct ResultsFile {
    path: PathBuf,
    file: File,
    /// What parts its cells, if it is a table.
    separator: Option<u8>,
    terminal: bool,
    simulated: bool,
    /// The members of a typed answer.
    members: Vec<String>,
    /// What the run's own file held when it was opened again.
    earlier: Option<Vec<u8>>,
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
        run: &Stored,
    ) -> Result<Self, Invalid> {
        let refusal = |why: String| Invalid::in_file(path, None, why);
        if path == "-" {
            return Err(Invalid::new("--output needs a file's name")
                .hint("results go to stdout without it; --json makes them JSON"));
        }
        if source::has_extension(path, &["xlsx", "xls", "ods", "numbers"]) {
            return Err(refusal("is the name of a workbook, which --output cannot write".into())
                .hint("name a .csv file, which every spreadsheet opens"));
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
        if run.batch && source::has_extension(path, &["json"]) {
            out::note(
                "note: --output writes a line of JSON for each result; --json gives one value.",
            );
        }
        let mut opened = Self::new(path, File::create(path), run)?;
        opened
            .header()
            .and_then(|header| opened.file.write_all(&header))
            .map_err(|error| Invalid::unwritable(path, &error))?;
        Ok(opened)
    }

    /// Opens the file of an earlier session, and changes nothing yet.
    pub(crate) fn reopen(path: &Path, run: &Stored) -> Result<Self, Invalid> {
        let opened = Self::new(path, File::options().append(true).create(true).open(path), run)?;
        let earlier = if path.is_file() { fs::read(path) } else { Ok(Vec::new()) };
        Ok(Self {
            earlier: Some(earlier.map_err(|error| Invalid::unwritable(path, &error))?),
            ..opened
        })
    }

    fn new(path: &Path, file: io::Result<File>, run: &Stored) -> Result<Self, Invalid> {
        let file = file.map_err(|error| Invalid::unwritable(path, &error))?;
        let table = [("csv", b','), ("tsv", b'\t')]
            .into_iter()
            .find(|(end, _)| source::has_extension(path, &[end]));
        let (separator, terminal) = (table.map(|(_, separator)| separator), file.is_terminal());
        let (simulated, members) = (run.simulated, run.answer_columns.clone());
        Ok(Self { path: path.into(), file, separator, terminal, simulated, members, earlier: None })
    }

    fn header(&self) -> io::Result<Vec<u8>> {
        let members: Vec<_> = self.members.iter().map(|name| format!("output.{name}")).collect();
        self.separator
            .map_or(Ok(Vec::new()), |separator| csv_line((WORDS, members, FIGURES), separator))
    }

    /// Writes the run's results. If one cannot be written, it cancels the run and says why.
    pub(crate) async fn keep(mut self, run: Arc<Run>) -> Result<(), String> {
        let written = async {
            let (mut results, mut known) = (run.results(), Vec::new());
            for _ in 0..run.progress().finished {
                known.extend(results.next().await);
            }
            self.start_with(&known)?;
            while let Some(result) = results.next().await {
                self.write(&result)?;
            }
            Ok(())
        };
        written.await.map_err(|error| {
            run.cancel();
            self.failure(&error)
        })
    }

    /// Writes the results of a run that has completed, unless the file has them or other rows.
    pub(crate) fn complete(mut self, results: &[InputReport]) -> Result<(), String> {
        let whole = self.whole(results).map_err(|error| self.failure(&error))?;
        if let Some(earlier) = &self.earlier {
            let (had, has) = (self.finished_rows(earlier), self.finished_rows(&whole));
            if had == has && earlier.len() == whole.len() {
                return Ok(());
            }
            if !had.is_subset(&has) && !whole.starts_with(earlier) {
                let path = printable(&self.path.to_string_lossy());
                out::note(format_args!(
                    "note: {path} has changed since the run, and is left as it is."
                ));
                return Ok(());
            }
        }
        self.start_with(results).map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &io::Error) -> String {
        let path = self.path.display();
        format!("cannot write to {path}: {error}; the results so far are on stdout")
    }

    /// Makes the file hold these results and no others, with no moment at which it lacks one that it had.
    fn start_with(&mut self, results: &[InputReport]) -> io::Result<()> {
        let Some(earlier) = self.earlier.take() else {
            return results.iter().try_for_each(|result| self.write(result));
        };
        let whole = self.whole(results)?;
        if let Some(rest) = whole.strip_prefix(&earlier[..]) {
            return self.file.write_all(rest);
        }
        let path = fs::canonicalize(&self.path)?;
        let beside = |content: &[u8]| {
            let prefix = format!("{}.", path.file_name().unwrap_or_default().display());
            let mut file = NamedTempFile::with_prefix_in(prefix, path.parent().unwrap_or(&path))?;
            file.write_all(content)?;
            file.as_file().set_permissions(self.file.metadata()?.permissions())?;
            file.as_file().sync_all().map(|()| file)
        };
        if !self.finished_rows(&earlier).is_subset(&self.finished_rows(&whole)) {
            let (_, copy) = beside(&earlier)?.keep()?;
            let [path, copy] = [&path, &copy].map(|path| printable(&path.to_string_lossy()));
            out::note(format_args!(
                "note: {path} had rows that the journal does not; it is kept as {copy}."
            ));
        }
        self.file = beside(&whole)?.persist(&path)?;
        Ok(())
    }

    fn whole(&self, results: &[InputReport]) -> io::Result<Vec<u8>> {
        let mut whole = self.header()?;
        for result in results {
            whole.extend(self.row(result)?);
        }
        Ok(whole)
    }

    /// All rows but those of inputs that had yet to complete, which a later row replaces.
    fn finished_rows(&self, content: &[u8]) -> HashSet<Vec<u8>> {
        let open = [Status::Failed, Status::Stopped, Status::Waiting, Status::Cancelled];
        let is_open = |status: &[u8]| open.iter().any(|open| open.as_str().as_bytes() == status);
        if let Some(separator) = self.separator {
            let reader = csv::ReaderBuilder::new()
                .delimiter(separator)
                .has_headers(false)
                .flexible(true)
                .from_reader(content);
            let rows =
                reader.into_byte_records().flatten().filter(|row| !row.get(1).is_some_and(is_open));
            return rows.map(|row| row.as_slice().into()).collect();
        }
        let finished = |row: &&[u8]| {
            let row: Value = serde_json::from_slice(row).unwrap_or_default();
            !row["status"].as_str().map(str::as_bytes).is_some_and(is_open)
        };
        content.split_inclusive(|&byte| byte == b'\n').filter(finished).map(Into::into).collect()
    }

    /// One unbuffered write for each row, so that a reader or a crash sees whole rows.
    fn write(&mut self, result: &InputReport) -> io::Result<()> {
        let row = self.row(result)?;
        self.file.write_all(&row)
    }

    fn row(&self, result: &InputReport) -> io::Result<Vec<u8>> {
        let mut result = result.clone();
        secrets::mask_result(&mut result);
        match self.separator {
            Some(separator) => self.csv_row(&result, separator),
            None => self.json_row(&result),
        }
    }

    fn json_row(&self, result: &InputReport) -> io::Result<Vec<u8>> {
        let row = serde_json::to_string(&Row { result, simulated: self.simulated })? + "\n";
        Ok(if self.terminal { text::visible_json(&row) } else { row }.into_bytes())
    }

    fn csv_row(&self, result: &InputReport, separator: u8) -> io::Result<Vec<u8>> {
        let InputReport { id, status, reason, detail, output, usage, .. } = result;
        let words = [reason, detail, output].map(|text| inert(text.as_deref().unwrap_or_default()));
        let counts = [usage.input_tokens, usage.output_tokens, usage.model_calls, usage.tool_calls];
        let answer = output.as_deref().filter(|_| *status == Status::Completed);
        let members = answer_columns::cells(&self.members, answer.unwrap_or_default());
        let members: Vec<_> = members.iter().map(|cell| inert(cell)).collect();
        let figures = (counts, usage.usd, usage.estimated, self.simulated);
        csv_line((inert(id), status, words, members, figures), separator)
    }
}

fn csv_line(cells: impl Serialize, separator: u8) -> io::Result<Vec<u8>> {
    let mut line =
        csv::WriterBuilder::new().delimiter(separator).has_headers(false).from_writer(Vec::new());
    line.serialize(cells)?;
    line.into_inner().map_err(csv::IntoInnerError::into_error)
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
