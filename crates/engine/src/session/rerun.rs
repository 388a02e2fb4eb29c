//! Running a script again on an engine that has recovered what the script made.
//!
//! The catalog keeps, for each named thing, the statements that made it what it is. Each that was
//! there when the engine started may be repeated once in a session, to no effect.

use std::collections::BTreeMap;

use freshet_plan::QueryId;
use freshet_sql::ast::{DashboardAction, DashboardStatement, QueryAction, Statement};
use freshet_sql::{
    Catalog, Change, Code, Definition, Error, Executed, PlanError, Planned, Setting,
};

/// The statements that a session has executed or repeated, by their subjects.
#[derive(Default)]
pub struct Seen(BTreeMap<String, Vec<Executed>>);

/// A statement that is about to change the catalog.
pub struct Attempt<'a> {
    pub statement: &'a Statement,
    pub executed: Executed,
    pub catalog: &'a Catalog,
    /// The catalog as the engine found it.
    pub recovered: &'a Catalog,
}

impl Seen {
    /// Plans a statement, unless it repeats one from before the restart.
    pub fn plan(
        &mut self,
        attempt: Attempt<'_>,
        plan: impl FnOnce() -> Planned<Definition>,
    ) -> Planned<Definition> {
        let Some(subject) = self.subject(&attempt) else { return plan() };
        let earlier = self.unseen(&attempt, &subject);
        let wanted = essence(attempt.statement.clone());
        let same = |old: &&Executed| old.statement().is_some_and(|old| essence(old) == wanted);
        let alike: Vec<_> = earlier.iter().copied().filter(same).collect();
        let semantics = attempt.executed.ksqldb_semantics;
        let planned = match alike.iter().find(|old| old.ksqldb_semantics == semantics) {
            None => plan(),
            Some(&old) => {
                // Whoever asks for a definition that has since been replaced gets it back.
                let goes_back = wanted != *attempt.statement
                    && last_definition(&attempt, &subject) != Some(old);
                match goes_back.then(plan) {
                    Some(Ok(definition)) if !definition.changes.is_empty() => Ok(definition),
                    _ => {
                        self.0.entry(subject.clone()).or_default().push(old.clone());
                        let message = repeated(&attempt, &subject, old);
                        return Ok(Definition { message, ..Definition::default() });
                    }
                }
            }
        };
        let mut definition = planned.map_err(|error| match error {
            PlanError::Refused(error)
                if error.code == Code::AlreadyExists && earlier.iter().any(|old| defines(old)) =>
            {
                differs(error, attempt.statement, !alike.is_empty()).into()
            }
            other => other,
        })?;
        check_not_edited_insert(&attempt, &earlier, &definition)?;
        if !definition.changes.is_empty() {
            let history = self.history_after(&attempt, &subject);
            definition.changes.push(Change::SetHistory(subject.clone(), history));
            self.0.entry(subject).or_default().push(attempt.executed);
        }
        Ok(definition)
    }

    /// The relation, type, function or dashboard whose history the statement belongs to.
    fn subject(&self, Attempt { statement, catalog, .. }: &Attempt<'_>) -> Option<String> {
        match statement {
            Statement::CreateSource(create) => Some(create.name.name.clone()),
            Statement::CreateAs(create) => Some(create.name.name.clone()),
            Statement::InsertSelect { target: name, .. }
            | Statement::Alter { name, .. }
            | Statement::Drop { name, .. } => Some(name.name.clone()),
            // No relation's name has a space.
            Statement::CreateType { name, .. } | Statement::DropType { name, .. } => {
                Some(format!("type {}", name.name.to_uppercase()))
            }
            Statement::CreateFunction(create) => {
                Some(format!("function {}", create.name.name.to_uppercase()))
            }
            Statement::DropFunction { name, .. } => {
                Some(format!("function {}", name.name.to_uppercase()))
            }
            Statement::Dashboard(dashboard) => Some(format!("dashboard {}", dashboard.name)),
            Statement::Control { action: QueryAction::Terminate, query: Some(id) } => {
                let ended_before = |subject: &&String| {
                    let mut history = catalog.history(subject).iter();
                    history.any(|old| old.statement().as_ref() == Some(statement))
                };
                match catalog.find_query(&QueryId(id.name.to_uppercase())) {
                    Some(entry) => Some(catalog.get(entry.query.target)?.relation.name.clone()),
                    None => self.0.keys().find(ended_before).cloned(),
                }
            }
            _ => None,
        }
    }

    /// What is left of a subject's history from before the restart, and has not been repeated.
    fn unseen<'a>(&self, attempt: &Attempt<'a>, subject: &str) -> Vec<&'a Executed> {
        let seen = self.0.get(subject).map_or(&[][..], Vec::as_slice);
        // Ids and titles can be given again, so only the script that gave one repeats its removal.
        let removes = matches!(attempt.statement, Statement::Control { .. })
            || matches!(dashboard_action(attempt.statement), Some(DashboardAction::DropPanel(_)));
        if seen.is_empty() && removes {
            return Vec::new();
        }
        let present = attempt.catalog.history(subject);
        let mut unseen: Vec<_> = attempt.recovered.history(subject).iter().collect();
        unseen.retain(|old| present.contains(old));
        for executed in seen {
            if let Some(index) = unseen.iter().position(|old| *old == executed) {
                unseen.remove(index);
            }
        }
        unseen
    }

    fn history_after(&self, attempt: &Attempt<'_>, subject: &str) -> Vec<Executed> {
        let mut history = attempt.catalog.history(subject).to_vec();
        match (attempt.statement, dashboard_action(attempt.statement)) {
            (
                Statement::Drop { .. }
                | Statement::DropType { .. }
                | Statement::DropFunction { .. },
                _,
            )
            | (_, Some(DashboardAction::Drop { .. })) => return Vec::new(),
            // A definition that another script gave is no longer met by this one's.
            (
                Statement::CreateSource(_) | Statement::CreateAs(_) | Statement::CreateFunction(_),
                _,
            )
            | (_, Some(DashboardAction::Create { .. } | DashboardAction::DropPanel(_))) => {
                let seen = self.0.get(subject).map_or(&[][..], Vec::as_slice);
                history.retain(|old| !defines(old) || seen.contains(old));
            }
            _ => {}
        }
        history.push(attempt.executed.clone());
        history
    }
}

/// A statement without the words that only say what to do if its name is taken.
fn essence(mut statement: Statement) -> Statement {
    match &mut statement {
        Statement::CreateSource(create) => {
            (create.or_replace, create.if_not_exists) = (false, false)
        }
        Statement::CreateAs(create) => (create.or_replace, create.if_not_exists) = (false, false),
        Statement::CreateFunction(create) => {
            (create.or_replace, create.if_not_exists) = (false, false)
        }
        Statement::CreateType { if_not_exists, .. } => *if_not_exists = false,
        Statement::Dashboard(DashboardStatement {
            action: DashboardAction::Create { or_replace, if_not_exists, .. },
            ..
        }) => (*or_replace, *if_not_exists) = (false, false),
        _ => {}
    }
    statement
}

fn dashboard_action(statement: &Statement) -> Option<&DashboardAction> {
    let Statement::Dashboard(dashboard) = statement else { return None };
    Some(&dashboard.action)
}

fn defines(executed: &Executed) -> bool {
    !matches!(
        executed.statement(),
        Some(Statement::InsertSelect { .. } | Statement::Control { .. })
    )
}

fn last_definition<'a>(attempt: &Attempt<'a>, subject: &str) -> Option<&'a Executed> {
    attempt.catalog.history(subject).iter().rfind(|later| defines(later))
}

fn repeated(attempt: &Attempt<'_>, subject: &str, old: &Executed) -> String {
    let what = match attempt.statement {
        Statement::InsertSelect { .. } => "has this INSERT from an earlier run",
        Statement::Control { .. } => "had this query terminated in an earlier run",
        _ if last_definition(attempt, subject) == Some(old) => "is as an earlier run defined it",
        _ => "had this definition in an earlier run, and keeps the one that followed it",
    };
    format!("Nothing to do: {subject} {what}")
}

fn differs(error: Error, statement: &Statement, in_semantics_alone: bool) -> Error {
    let how = if in_semantics_alone {
        format!("under another '{}'", Setting::SEMANTICS.name)
    } else {
        "with another definition".to_owned()
    };
    let remedy = match statement {
        Statement::CreateType { .. } => "DROP TYPE it first",
        _ => "Use CREATE OR REPLACE to change it, or DROP it first to compute it anew",
    };
    let message = format!("{}, from an earlier run {how}", error.message);
    Error { message, ..error }
        .hint(format!("{remedy}. To start afresh, give another --data-dir and --service-id."))
}

/// An edited `INSERT … SELECT` would run beside its old self, and write its rows a second time.
fn check_not_edited_insert(
    attempt: &Attempt<'_>,
    earlier: &[&Executed],
    definition: &Definition,
) -> Result<(), Error> {
    let (Statement::InsertSelect { target, properties, .. }, [Change::PutQuery(new)]) =
        (attempt.statement, &definition.changes[..])
    else {
        return Ok(());
    };
    let edited = attempt.catalog.writers(new.query.target).find(|old| {
        let unrepeated = earlier.iter().any(|executed| executed.text == old.statement);
        unrepeated && !old.query.defines_target && old.sources == new.sources
    });
    let Some(old) = edited.filter(|_| properties.is_empty()) else { return Ok(()) };
    let id = &old.query.id.0;
    let message = format!(
        "{id}, from an earlier run, inserts into \"{target}\" from the same sources by another query"
    );
    Err(Error::new(Code::AlreadyExists, message).at(target.span).hint(format!(
        "TERMINATE {id} to replace it, or name this one WITH (QUERY_ID='…') to run both."
    )))
}
