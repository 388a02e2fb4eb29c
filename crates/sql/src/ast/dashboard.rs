//! Statements about dashboards.

use super::{Ident, Query, Spanned};
use crate::Chart;

#[derive(Clone, Debug, PartialEq)]
pub enum DashboardAction {
    Create { or_replace: bool, if_not_exists: bool, panels: Vec<PanelDef> },
    AddPanel(PanelDef),
    DropPanel(Spanned<String>),
    Drop { if_exists: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub struct DashboardStatement {
    pub name: Ident,
    pub action: DashboardAction,
}

/// `PANEL 'title' [chart] (query)`
#[derive(Clone, Debug, PartialEq)]
pub struct PanelDef {
    pub title: Spanned<String>,
    pub chart: Option<Chart>,
    pub query: Box<Query>,
    /// The query on one line, with its variables replaced.
    pub text: String,
}
