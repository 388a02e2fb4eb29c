//! What follows `CREATE`, `ALTER` and `DROP DASHBOARD`.

use super::cursor::Parser;
use super::lexer::Kind;
use crate::ast::{DashboardAction, DashboardStatement, PanelDef, Statement};
use crate::{Chart, Result};

const CHARTS: &[(&str, Chart)] = &[
    ("NUMBER", Chart::Number),
    ("TABLE", Chart::Table),
    ("BAR CHART", Chart::Bars),
    ("TIME SERIES", Chart::Series),
];

impl Parser<'_> {
    pub(super) fn create_dashboard(&mut self, or_replace: bool) -> Result<Statement> {
        let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
        let panels = self.after("AS", |parser| parser.list(Self::panel))?.unwrap_or_default();
        let action = DashboardAction::Create { or_replace, if_not_exists, panels };
        Ok(Statement::Dashboard(DashboardStatement { name, action }))
    }

    pub(super) fn alter_dashboard(&mut self) -> Result<Statement> {
        let name = self.name()?;
        let action = if self.one_of(&[("ADD", true), ("DROP", false)])? {
            DashboardAction::AddPanel(self.panel()?)
        } else {
            self.expect("PANEL")?;
            DashboardAction::DropPanel(self.string()?)
        };
        Ok(Statement::Dashboard(DashboardStatement { name, action }))
    }

    pub(super) fn drop_dashboard(&mut self) -> Result<Statement> {
        let action = DashboardAction::Drop { if_exists: self.eat("IF EXISTS") };
        Ok(Statement::Dashboard(DashboardStatement { name: self.name()?, action }))
    }

    fn panel(&mut self) -> Result<PanelDef> {
        self.expect("PANEL")?;
        let (title, chart) = (self.string()?, self.eat_one_of(CHARTS));
        let text = self.enclosed_text();
        Ok(PanelDef { title, chart, query: self.subquery()?, text })
    }

    /// Text that gives the same tokens as those between the next parenthesis and its partner.
    fn enclosed_text(&self) -> String {
        let mut text = String::new();
        for ahead in 1..self.peek(0).extent {
            let token = self.peek(ahead);
            // After another minus, a variable's negative number would begin a comment.
            let is_apart = token.span.start > self.peek(ahead - 1).span.end
                || token.kind == Kind::Number && token.text.starts_with('-');
            if is_apart && !text.is_empty() {
                text.push(' ');
            }
            let quoted = |quote: &str| {
                let inner = token.text.replace(quote, &quote.repeat(2)).replace("${", "$${");
                format!("{quote}{inner}{quote}")
            };
            match token.kind {
                Kind::String => text += &quoted("'"),
                Kind::QuotedName => text += &quoted("`"),
                _ => text += &token.text,
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Variables, parse_statement};

    #[test]
    fn a_panel_is_kept_as_text_that_needs_no_variables() {
        let mut variables = Variables::default();
        variables.define("n", "-5");
        variables.define("s", "it's");
        let sql = "ALTER DASHBOARD d ADD PANEL 'p' ( SELECT 1-${n}, '${s} $${s}' -- why
                   FROM \"a`b\")";
        let Ok(Statement::Dashboard(DashboardStatement {
            action: DashboardAction::AddPanel(panel),
            ..
        })) = parse_statement(sql, &variables)
        else {
            panic!("the statement adds a panel")
        };
        assert_eq!(panel.text, "SELECT 1- -5, 'it''s $${s}' FROM `a``b`");
        let again = parse_statement(&*panel.text, &Variables::default());
        assert_eq!(again, Ok(Statement::Query(panel.query)));
    }
}
