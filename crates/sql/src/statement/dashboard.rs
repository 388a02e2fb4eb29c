//! `CREATE`, `ALTER` and `DROP DASHBOARD`.

use super::{Definition, Planned, Planner, unless};
use crate::ast::{DashboardAction, DashboardStatement, PanelDef};
use crate::{Change, Code, Dashboard, Error, Panel, Result, bind_panel};

impl Planner<'_> {
    pub fn dashboard(&self, statement: &DashboardStatement) -> Planned<Definition> {
        let DashboardStatement { name, action } = statement;
        let all = self.catalog.dashboards();
        let found = all.get(&name.name).cloned().ok_or_else(|| {
            Error::new(Code::UndefinedObject, format!("there is no dashboard \"{name}\""))
                .at(name.span)
                .did_you_mean(&name.name, all.keys())
        });
        let (dashboard, did) = match action {
            DashboardAction::Create { or_replace, if_not_exists, panels } => {
                if found.is_ok() && (*if_not_exists || !or_replace) {
                    let message = format!("the dashboard \"{name}\" already exists");
                    let error = Error::new(Code::AlreadyExists, message).at(name.span);
                    let hint = "Drop it first, or use CREATE OR REPLACE.";
                    return unless(*if_not_exists, error.hint(hint));
                }
                let empty = Dashboard {
                    name: name.name.clone(),
                    statement: self.text.to_owned(),
                    panels: Vec::new(),
                };
                (
                    panels.iter().try_fold(empty, |new, panel| self.with_panel(new, panel))?,
                    "Created",
                )
            }
            DashboardAction::AddPanel(panel) => (self.with_panel(found?, panel)?, "Changed"),
            DashboardAction::DropPanel(title) => {
                let mut dashboard = found?;
                let titles = || dashboard.panels.iter().map(|panel| &panel.title);
                let index = titles().position(|own| *own == title.value).ok_or_else(|| {
                    let message = format!("\"{name}\" has no panel '{}'", title.value);
                    let error = Error::new(Code::UndefinedObject, message).at(title.span);
                    error.did_you_mean(&title.value, titles())
                })?;
                dashboard.panels.remove(index);
                (dashboard, "Changed")
            }
            DashboardAction::Drop { if_exists } => {
                let changes = match found {
                    Ok(dashboard) => vec![Change::DropDashboard(dashboard.name)],
                    Err(error) => return unless(*if_exists, error),
                };
                return Ok(Definition::new(changes, format!("Dropped the dashboard {name}")));
            }
        };
        let message = format!("{did} the dashboard {name}");
        Ok(Definition::new(vec![Change::PutDashboard(dashboard)], message))
    }

    fn with_panel(&self, mut dashboard: Dashboard, panel: &PanelDef) -> Result<Dashboard> {
        let PanelDef { title, chart, query, text } = panel;
        if dashboard.panels.iter().any(|other| other.title == title.value) {
            let message = format!("there is a panel '{}' already", title.value);
            return Err(Error::new(Code::AlreadyExists, message).at(title.span));
        }
        if dashboard.panels.len() == Dashboard::MOST_PANELS {
            let message = format!("a dashboard has {} panels at most", Dashboard::MOST_PANELS);
            return Err(Error::new(Code::LimitExceeded, message).at(title.span));
        }
        bind_panel(query, self.catalog, self.settings)?;
        let panel = Panel { title: title.value.clone(), chart: *chart, query: text.clone() };
        dashboard.panels.push(panel);
        Ok(dashboard)
    }
}
