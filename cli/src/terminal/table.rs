//! Tables in kubectl's manner.

use std::io::Write;

use anyhow::Result;
use tabwriter::TabWriter;

use super::{print, printable};

/// A table whose last columns are shown only with `-o wide`.
pub struct Table {
    columns: usize,
    text: String,
}

impl Table {
    pub fn new(headings: &[&str], wide_headings: &[&str], wide: bool) -> Self {
        let columns = headings.len() + if wide { wide_headings.len() } else { 0 };
        let mut table = Self { columns, text: String::new() };
        table.row(headings.iter().chain(wide_headings).map(|heading| Some(heading.to_string())));
        table
    }

    /// Adds a row. A cell without a value is shown as `-`, so that `awk` and `read` count the columns rightly.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Option<String>>) {
        let show = |cell: Option<String>| cell.filter(|text| !text.is_empty()).map_or("-".into(), |it| printable(&it));
        self.text += &cells.into_iter().take(self.columns).map(show).collect::<Vec<_>>().join("\t");
        self.text.push('\n');
    }

    pub fn render(&self) -> Result<String> {
        let mut aligned = Vec::new();
        let mut writer = TabWriter::new(&mut aligned).padding(3);
        writer.write_all(self.text.as_bytes())?;
        writer.flush()?;
        Ok(String::from_utf8(aligned)?)
    }

    pub fn print(&self) -> Result<()> {
        print(&self.render()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_aligned_and_cannot_break_out_of_their_column() {
        let render = |wide| {
            let mut table = Table::new(&["NAME", "SIZE"], &["PATH"], wide);
            table.row([Some("a\tb\n\x1b".into()), None, Some("/a".into())]);
            table.render().unwrap()
        };
        assert_eq!(render(false), "NAME           SIZE\na\\tb\\n\\u{1b}   -\n");
        assert_eq!(render(true), "NAME           SIZE   PATH\na\\tb\\n\\u{1b}   -      /a\n");
    }
}
