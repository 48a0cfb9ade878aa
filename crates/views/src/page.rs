//! The shell of every HTML page: one file that loads nothing and runs nothing.
//!
//! Markup is an [`Html`], and [`html!`](crate::html) is the only way to make one. It takes a literal
//! and escapes every other argument, so a name or a model's words cannot become markup by oversight.

use std::{
    fmt::{self, Display, Formatter, Write},
    ops::AddAssign,
};

use remuda_team::steers;

/// The style sheet of every page.
pub(crate) const CSS: &str = include_str!("page.css");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// Formats markup as `format!` does, escaping each argument that is not itself [`Html`].
///
/// Arguments are positional or named, never captured, and a precision such as `{:.1}` is honoured.
/// Escaped text is safe between tags and in a quoted attribute. Give a `style` only numbers.
#[macro_export]
macro_rules! html {
    ($markup:literal $(, $value:expr)* $(,)? $(; $($name:ident = $named:expr),+ $(,)?)?) => {{
        #[allow(unused_imports, reason = "there may be no argument to escape")]
        use $crate::page::Escape as _;
        // A format string that comes out of `concat!` cannot capture a variable unescaped.
        $crate::page::Html::formatted(format_args!(
            concat!($markup) $(, $value.as_markup())* $($(, $name = $named.as_markup())+)?
        ))
    }};
}

/// Markup in which all text has been escaped. Pieces are joined by `+=` or `collect`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Html(String);

impl Html {
    #[doc(hidden)]
    pub fn formatted(escaped: fmt::Arguments<'_>) -> Self {
        Self(fmt::format(escaped))
    }

    /// The markup.
    pub fn as_markup(&self) -> &str {
        &self.0
    }
}

impl AddAssign for Html {
    fn add_assign(&mut self, more: Self) {
        self.0 += &more.0;
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(pieces: I) -> Self {
        Self(pieces.into_iter().map(|piece| piece.0).collect())
    }
}

#[doc(hidden)]
pub trait Escape: Display {
    fn as_markup(&self) -> impl Display {
        fmt::from_fn(move |f| match f.precision() {
            Some(places) => write!(Escaper(f), "{self:.places$}"),
            None => write!(Escaper(f), "{self}"),
        })
    }
}

impl<T: Display + ?Sized> Escape for T {}

struct Escaper<'a, 'b>(&'a mut Formatter<'b>);

impl Write for Escaper<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(self.0, "&#{};", u32::from(c)),
            '\n' | '\t' => self.0.write_char(c),
            _ if steers(c) => write!(self.0, "{}", c.escape_default()),
            _ => self.0.write_char(c),
        })
    }
}

/// Stands near the start of each page, and tells it from a file that somebody else wrote.
pub const GENERATOR: &str = r#"<meta name="generator" content="Remuda">"#;

/// A whole page, with the shared style sheet and then the page's own `css`.
pub fn page(title: &str, css: &'static str, body: &Html) -> String {
    let head = html!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         {}\n<title>{}</title>\n",
        Html(POLICY.into()),
        Html(GENERATOR.into()),
        title
    );
    format!(
        "{}<style>\n{CSS}{css}</style>\n</head>\n<body>\n<main>\n{}</main>\n</body>\n</html>\n",
        head.0, body.0
    )
}

/// How a thing is to be taken, which decides its colour. It shows as the name of a CSS class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Neither good nor bad.
    Plain,
    /// As it should be.
    Good,
    /// Worth a look.
    Warn,
    /// Wrong.
    Bad,
}

impl Display for Tone {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
        })
    }
}

impl From<remuda_types::Status> for Tone {
    fn from(status: remuda_types::Status) -> Self {
        use remuda_types::Status;
        match status {
            Status::Completed => Self::Good,
            Status::Failed => Self::Bad,
            Status::Waiting | Status::Stopped | Status::Cancelled => Self::Warn,
        }
    }
}

/// The top of a page: what kind of page it is, what it is about, and a line of detail.
pub fn header(kind: &str, title: &str, detail: &Html) -> Html {
    html!(
        "<header><p class=\"kind\">Remuda · {}</p><h1>{}</h1><p class=\"muted\">{}</p></header>\n",
        kind,
        title,
        detail
    )
}

/// A word or two on a coloured ground.
pub fn badge(tone: Tone, text: impl Display) -> Html {
    html!("<span class=\"badge {}\">{}</span>", tone, text)
}

/// Text in which what stands in backquotes is set as code.
pub fn coded(text: &str) -> Html {
    let piece = |(at, piece): (usize, &str)| {
        if at % 2 == 1 { html!("<code>{}</code>", piece) } else { html!("{}", piece) }
    };
    text.split('`').enumerate().map(piece).collect()
}

/// A row of headline figures, each a name, a value and a note.
pub fn figures<'a>(all: impl IntoIterator<Item = (&'a str, String, String)>) -> Html {
    let figure = |(name, value, note): (&str, String, String)| {
        html!("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>", name, value, note)
    };
    html!("<dl class=\"figures\">{}</dl>\n", all.into_iter().map(figure).collect::<Html>())
}

/// A card with a heading.
pub fn section(heading: &str, body: &Html) -> Html {
    html!("<section><h2>{}</h2>\n{}</section>\n", heading, body)
}

/// A table. The first `words` columns hold text, and the rest hold numbers.
pub fn table(heads: &[&str], words: usize, rows: impl IntoIterator<Item = Vec<Html>>) -> Html {
    let class = |column: usize| if column < words { "word" } else { "number" };
    let head = |(at, head): (usize, &str)| html!("<th class=\"{}\">{}</th>", class(at), head);
    let cell = |(at, cell): (usize, Html)| html!("<td class=\"{}\">{}</td>", class(at), cell);
    let row = |cells: Vec<Html>| {
        html!("<tr>{}</tr>\n", cells.into_iter().enumerate().map(cell).collect::<Html>())
    };
    html!(
        "<div class=\"scroll\"><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n",
        heads.iter().copied().enumerate().map(head).collect::<Html>(),
        rows.into_iter().map(row).collect::<Html>()
    )
}

#[cfg(test)]
mod tests;
