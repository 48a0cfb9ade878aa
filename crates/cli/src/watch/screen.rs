//! Stderr: lines that scroll, and on a terminal a panel that is redrawn beneath them.

use std::io;

use console::Term;

pub(super) struct Screen {
    term: Term,
    live: bool,
    /// Lines that wait for the next frame.
    lines: Vec<String>,
    /// The height of the panel that is showing.
    drawn: usize,
}

impl Screen {
    pub(super) fn new() -> Self {
        let term = Term::buffered_stderr();
        Self { live: term.is_term() && !console::is_dumb(), term, lines: Vec::new(), drawn: 0 }
    }

    pub(super) fn is_live(&self) -> bool {
        self.live
    }

    pub(super) fn add(&mut self, line: String) {
        self.lines.push(line);
    }

    /// Writes the waiting lines, and the panel that `panel` makes for a screen of so many rows and
    /// columns.
    pub(super) fn draw(&mut self, panel: impl FnOnce(usize, usize) -> Vec<String>) {
        let panel = self
            .live
            .then(|| self.term.size())
            .map(|(rows, columns)| panel(rows.into(), columns.into()))
            .unwrap_or_default();
        self.write(&panel).ok();
    }

    /// Writes the waiting lines and takes the panel away, so that something else can write.
    pub(super) fn clear(&mut self) {
        self.write(&[]).ok();
    }

    fn write(&mut self, panel: &[String]) -> io::Result<()> {
        let drawn = std::mem::replace(&mut self.drawn, panel.len());
        if drawn + panel.len() + self.lines.len() == 0 {
            return Ok(());
        }
        if drawn > 0 {
            self.term.move_cursor_up(drawn)?;
            self.term.clear_to_end_of_screen()?;
        }
        // A line that wrapped would take more rows than are cleared.
        let width = if self.live { self.term.size().1.max(2) - 1 } else { u16::MAX };
        for line in std::mem::take(&mut self.lines).iter().chain(panel) {
            self.term.write_line(&console::truncate_str(line, width.into(), "…"))?;
        }
        self.term.flush()
    }
}
