//! A self-contained HTML page of figures, charts and sortable tables. Everything given to it is text, never markup.
//!
//! A [`Page`] grows from the top. Its tables hold [`Cell`]s, and a [`Chart`] holds [`Mark`]s along each [`Axis`].
//!
//! ```
//! use muster_page::{Cell, Page};
//!
//! let mut page = Page::new("Losses < 1");
//! page.table(&["loss".to_owned()], [(None, vec![Cell::Number(0.123456)])]);
//! let html = page.finish();
//! assert!(html.contains("<h1>Losses &lt; 1</h1>") && html.contains(">0.12346"));
//! ```

mod chart;
mod scale;
mod words;

pub use chart::{Axis, Chart, Ink, Mark};
pub use scale::Scale;
use words::escape;
pub use words::short;

/// Nothing may be loaded from anywhere.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// A table's cell.
#[derive(Clone, Debug)]
pub enum Cell {
    /// Sorted as text; an empty one goes last.
    Text(String),
    /// Shown short, and sorted by its full value.
    Number(f64),
}

impl Cell {
    fn html(&self) -> String {
        match self {
            Self::Text(text) => format!("<td>{}", escape(text)),
            Self::Number(number) => format!("<td data-n=\"{number:?}\">{}", short(*number)),
        }
    }
}

/// A page under construction.
#[derive(Debug)]
pub struct Page(String);

impl Page {
    /// Starts a page.
    pub fn new(title: &str) -> Self {
        Self(format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n",
            title = escape(title),
            style = include_str!("style.css"),
        ))
    }

    /// Starts a section.
    pub fn heading(&mut self, text: &str) {
        self.0 += &format!("<h2>{}</h2>\n", escape(text));
    }

    /// Adds a remark.
    pub fn paragraph(&mut self, text: &str) {
        self.0 += &format!("<p>{}</p>\n", escape(text));
    }

    /// Adds a row of named values.
    pub fn facts(&mut self, facts: impl IntoIterator<Item = (String, String)>) {
        let fact = |(name, value): (String, String)| {
            format!("<div><dt>{}<dd>{}</div>", escape(&name), escape(&value))
        };
        self.0 += &format!("<dl>{}</dl>\n", facts.into_iter().map(fact).collect::<String>());
    }

    /// Adds charts, side by side as far as they fit.
    pub fn charts(&mut self, charts: impl IntoIterator<Item = Chart>) {
        let charts: String = charts.into_iter().map(|chart| chart.html()).collect();
        self.0 += &format!("<div class=\"charts\">\n{charts}</div>\n");
    }

    /// Adds a table that a click on a heading sorts. A row with an ink is tinted with it.
    pub fn table(&mut self, headings: &[String], rows: impl IntoIterator<Item = (Option<Ink>, Vec<Cell>)>) {
        let head: String =
            headings.iter().map(|heading| format!("<th><button>{}</button>", escape(heading))).collect();
        self.0 += &format!("<div class=\"scroll\"><table>\n<thead><tr>{head}\n<tbody>\n");
        for (ink, cells) in rows {
            let cells: String = cells.iter().map(Cell::html).collect();
            self.0 += &format!("<tr class=\"{}\">{cells}\n", ink.map_or("", Ink::class));
        }
        self.0 += "</table></div>\n";
    }

    /// The whole document.
    pub fn finish(self) -> String {
        format!("{}<script>\n{}</script>\n</html>\n", self.0, include_str!("sort.js"))
    }
}
