//! Tables of figures, which print as Markdown and serialize with their numbers unrounded.

use std::fmt;

use serde::Serialize;

#[derive(Serialize)]
pub struct Table {
    title: String,
    columns: Vec<&'static str>,
    rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Text(String),
    Count(u64),
    Number(f64),
    Ratio(f64),
    Blank,
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Table {
    pub fn new(title: impl Into<String>, columns: &[&'static str]) -> Self {
        Self { title: title.into(), columns: columns.to_vec(), rows: Vec::new() }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        let row: Vec<_> = row.into_iter().collect();
        assert_eq!(row.len(), self.columns.len(), "a row of {}", self.title);
        self.rows.push(row);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {}\n\n| {} |", self.title, self.columns.join(" | "))?;
        for column in 0..self.columns.len() {
            let is_text = self.rows.iter().any(|row| matches!(row[column], Cell::Text(_)));
            f.write_str(if is_text { "|---" } else { "|--:" })?;
        }
        writeln!(f, "|")?;
        for row in &self.rows {
            row.iter().try_for_each(|cell| write!(f, "| {cell} "))?;
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Text(ref text) => f.write_str(text),
            Self::Count(count @ ..1000) => write!(f, "{count}"),
            Self::Count(count) => write!(f, "{},{:03}", Self::Count(count / 1000), count % 1000),
            Self::Number(number @ ..10.0) => write!(f, "{number:.2}"),
            Self::Number(number @ ..100.0) => write!(f, "{number:.1}"),
            Self::Number(number) => Self::Count(number.round() as u64).fmt(f),
            Self::Ratio(ratio) => write!(f, "{}×", Self::Number(ratio)),
            Self::Blank => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_markdown() {
        let mut table = Table::new("Speed", &["Name", "Figure", "Ratio"]);
        table.push(["a".into(), Cell::Number(1_002_003.6), Cell::Ratio(2.345_1)]);
        table.push([Cell::Blank, Cell::Count(999), Cell::Ratio(12.34)]);
        let expected = "### Speed\n\n| Name | Figure | Ratio |\n|---|--:|--:|\n\
                        | a | 1,002,004 | 2.35× |\n|  | 999 | 12.3× |\n";
        assert_eq!(table.to_string(), expected);
    }
}
