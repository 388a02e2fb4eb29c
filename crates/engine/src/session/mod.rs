//! A client's statements, with the settings and variables that they leave for the next.

mod assert;
mod describe;
mod files;
mod functions;
mod modify;
mod prepared;
mod print;
mod rehearsal;
pub mod report;
mod rerun;
mod show;
mod table;
#[cfg(test)]
mod tests;
mod topics;
mod world;

use std::path::PathBuf;

use freshet_plan::{Kind, QueryId};
use freshet_sql::ast::{self, Spanned, Statement};
use freshet_sql::{
    BoundSelect, Change, Code, Definition, Executed, Planned, Planner, Setting, Settings, Span,
    StatementText, Variables, bind_select, parse_prepared,
};

pub use files::FileAccess;
pub use prepared::{Lookup, Prepared, Writes};
pub use print::{Print, Printed};
use rehearsal::Imagined;
pub use rehearsal::Rehearsal;
use report::Report;
use rerun::{Attempt, Seen};
use world::Surroundings;

use crate::runtime::Rows;
use crate::{Engine, Error, Result};

pub struct Session {
    engine: Engine,
    /// What `SET` has laid over the engine's settings.
    overrides: Settings,
    variables: Variables,
    /// What `FILE` paths are relative to.
    directory: PathBuf,
    files: FileAccess,
    /// Takes the place of the catalog in a [`Rehearsal`].
    imagined: Option<Box<Imagined>>,
    seen: Seen,
    defers_saving: bool,
    is_cancelled: Box<dyn Fn() -> bool + Send + Sync>,
}

/// What a statement gives.
pub enum Outcome {
    /// `SET`, `UNSET`, `DEFINE`, `UNDEFINE`, `ALTER SYSTEM` and `INSERT … VALUES` say nothing.
    Silent,
    Done(Done),
    Report(Report),
    Rows(Box<Answer>),
    Print(Box<Print>),
    /// `RUN SCRIPT`, which is left to the client, as it has the file.
    RunScript(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Done {
    pub message: String,
    /// The query that the statement started.
    pub query: Option<QueryId>,
    /// False if what the statement asked for was so already.
    pub changed: bool,
}

/// The result of a `SELECT`.
pub struct Answer {
    pub rows: Rows,
    /// For each of the rows' fields, whether its schema shows it as `KEY`.
    pub key_marks: Vec<bool>,
    pub push: bool,
    /// A push query on a table, whose rows include deletions.
    pub may_delete: bool,
}

impl Session {
    pub(crate) fn new(engine: Engine) -> Self {
        let (overrides, variables, files, imagined, seen) = Default::default();
        let (directory, is_cancelled) = (PathBuf::from("."), Box::new(|| false));
        Self {
            engine,
            overrides,
            variables,
            directory,
            files,
            imagined,
            seen,
            defers_saving: false,
            is_cancelled,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Makes paths relative to a script's directory, and gives the one that they were relative to.
    pub fn set_directory(&mut self, directory: PathBuf) -> PathBuf {
        std::mem::replace(&mut self.directory, directory)
    }

    /// Limits the files that statements may name. Paths become relative to the permitted directory.
    pub fn confine(&mut self, files: FileAccess) {
        if let FileAccess::Within(root) = &files {
            self.directory.clone_from(root);
        }
        self.files = files;
    }

    /// Sets what a `SELECT` asks, while its result is computed, whether it is to give up.
    pub fn cancel_when(&mut self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) {
        self.is_cancelled = Box::new(is_cancelled);
    }

    /// Leaves it to the caller to [save](Engine::save_changes) what statements do to the catalog,
    /// before it acknowledges them.
    pub fn defer_saving(&mut self) {
        self.defers_saving = true;
    }

    /// As `SET` does.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.engine.settings().check_changeable(name, value)?;
        Ok(self.overrides.set(name, value)?)
    }

    /// As `DEFINE` does.
    pub fn define(&mut self, name: &str, value: &str) {
        self.variables.define(name, value);
    }

    pub fn settings(&self) -> Settings {
        self.engine.settings().with(&self.overrides)
    }

    /// Executes one statement, such as [`freshet_sql::split`] gives.
    pub fn execute<'a>(&mut self, statement: impl Into<StatementText<'a>>) -> Result<Outcome> {
        let text = statement.into();
        self.execute_parsed(&self.parse(text)?, text)
    }

    /// Parses a statement with the variables as they are now.
    pub fn parse(&self, text: StatementText<'_>) -> Result<Statement> {
        self.parse_prepared(text, &[])
    }

    /// Parses a statement whose parameters have these arguments.
    pub fn parse_prepared(
        &self,
        text: StatementText<'_>,
        arguments: &[ast::Argument],
    ) -> Result<Statement> {
        let substitute = self.settings().flag(&Setting::SUBSTITUTE_VARIABLES);
        let none = Variables::default();
        let variables = if substitute == Some(false) { &none } else { &self.variables };
        Ok(parse_prepared(text, variables, arguments)?)
    }

    /// Executes what [`parse`](Self::parse) made of `text`.
    pub fn execute_parsed(
        &mut self,
        statement: &Statement,
        text: StatementText<'_>,
    ) -> Result<Outcome> {
        self.dispatch(statement, text.text).map_err(|error| error.or_at(text.span))
    }

    fn dispatch(&mut self, statement: &Statement, text: &str) -> Result<Outcome> {
        let report = |report: Result<Report>| report.map(Outcome::Report);
        match statement {
            Statement::Query(query) => self.select(query),
            Statement::CreateSource(create) => {
                self.change(statement, text, |p| p.create_source(create))
            }
            Statement::CreateAs(create) => self.change(statement, text, |p| p.create_as(create)),
            Statement::CreateType { name, ty, if_not_exists } => {
                self.change(statement, text, |p| p.create_type(name, ty, *if_not_exists))
            }
            Statement::InsertSelect { target, columns, properties, query } => {
                self.change(statement, text, |p| {
                    p.insert_select(target, columns, properties, query)
                })
            }
            Statement::InsertValues { target, columns, rows } => self.insert(target, columns, rows),
            Statement::Drop { kind, name, if_exists, delete_topic } => {
                self.change(statement, text, |p| {
                    p.drop_relation(*kind, name, *if_exists, *delete_topic)
                })
            }
            Statement::DropType { name, if_exists } => {
                self.change(statement, text, |p| p.drop_type(name, *if_exists))
            }
            Statement::CreateFunction(create) => {
                self.change(statement, text, |p| p.create_function(create))
            }
            Statement::DropFunction { name, if_exists } => {
                self.change(statement, text, |p| p.drop_function(name, *if_exists))
            }
            Statement::Dashboard(action) => self.change(statement, text, |p| p.dashboard(action)),
            Statement::Alter { kind, name, add } => {
                self.change(statement, text, |p| p.alter(*kind, name, add))
            }
            Statement::Control { action, query } => {
                self.change(statement, text, |p| p.control(*action, query.as_ref()))
            }
            Statement::Show { what, extended } => report(self.show(*what, *extended)),
            Statement::Describe { name, extended } => report(self.describe(name, *extended)),
            Statement::DescribeAll { kind, extended } => {
                report(self.describe_all(*kind, *extended))
            }
            Statement::DescribeFunction(name) => {
                report(functions::named(name, &self.engine.catalog()).map(Report::Function))
            }
            Statement::Explain { analyze: true, statement } => {
                report(self.analyze(statement, text))
            }
            Statement::Explain { analyze: false, statement } => {
                report(self.explain(statement, text))
            }
            Statement::ExplainNamed { analyze, name } => report(self.explain_named(name, *analyze)),
            Statement::Assert { target, exists, timeout } => {
                report(self.assert(target, *exists, *timeout))
            }
            Statement::Print { topic, from_beginning, interval, limit } => {
                self.follow_if_asked()?;
                let print = Print::start(&self.engine, topic, *from_beginning, *interval, *limit)?;
                Ok(Outcome::Print(Box::new(print)))
            }
            Statement::Set { name, value } => {
                silent(self.set(&name.value, &value.value), name.span.to(value.span))
            }
            Statement::Unset { name } => {
                silent(self.overrides.unset(&name.value).map_err(Error::from), name.span)
            }
            Statement::AlterSystem { name, value } => {
                silent(self.alter_system(&name.value, &value.value), name.span.to(value.span))
            }
            Statement::Define { name, value } => {
                self.define(&name.name, value);
                Ok(Outcome::Silent)
            }
            Statement::Undefine { name } => {
                self.variables.undefine(&name.name);
                Ok(Outcome::Silent)
            }
            Statement::RunScript { path } => {
                Ok(Outcome::RunScript(self.directory.join(&path.value)))
            }
            Statement::Connector => {
                let error =
                    freshet_sql::Error::new(Code::Unsupported, "Freshet runs no connectors");
                let hint = "Manage them through Kafka Connect's REST API, and read or write their \
                            topics here. For a file, use WITH (FILE='…').";
                Err(error.hint(hint).into())
            }

            Statement::CreateIndex { name, on, columns, if_not_exists } => {
                self.change(statement, text, |p| {
                    p.create_index(name.as_ref(), on, columns, *if_not_exists)
                })
            }
            Statement::DropIndex { name, if_exists } => {
                self.change(statement, text, |p| p.drop_index(name, *if_exists))
            }
            Statement::Update { target, assignments, filter } => {
                self.modify(target, assignments, filter.as_ref())
            }
            Statement::Delete { target, filter } => self.modify(target, &[], filter.as_ref()),
        }
    }

    /// Plans against the catalog as it is now.
    fn plan<T>(&self, text: &str, plan: impl FnOnce(Planner<'_>) -> Planned<T>) -> Result<T> {
        let world =
            Surroundings { engine: &self.engine, directory: &self.directory, files: &self.files };
        let (settings, catalog) = (self.settings(), self.engine.catalog());
        let catalog = self.imagined.as_ref().map_or(&*catalog, |imagined| &imagined.catalog);
        Ok(plan(Planner { catalog, settings: &settings, world: &world, text })?)
    }

    fn change(
        &mut self,
        statement: &Statement,
        text: &str,
        plan: impl FnOnce(Planner<'_>) -> Planned<Definition>,
    ) -> Result<Outcome> {
        let changer = self.engine.changer();
        let mut seen = std::mem::take(&mut self.seen);
        let definition = self.plan(text, |planner| {
            let executed = Executed::new(text, &self.variables, planner.settings);
            let (catalog, recovered) = (planner.catalog, self.engine.recovered());
            seen.plan(Attempt { statement, executed, catalog, recovered }, || plan(planner))
        });
        self.seen = seen;
        let definition = definition?;
        if let Some(imagined) = &mut self.imagined {
            definition.changes.into_iter().for_each(|change| imagined.apply(change));
            return Ok(Outcome::Silent);
        }
        let query = definition.query().cloned();
        let catalog = self.engine.catalog();
        for change in &definition.changes {
            if let Change::PutQuery(entry) = change {
                self.files.check_sources(|| entry.sources.clone(), &catalog)?;
            }
        }
        drop(catalog);
        let Definition { topic, changes, delete_topic, message } = definition;
        let changed = !changes.is_empty();
        if let Some(request) = &topic {
            topics::provide(&self.engine, request)?;
        }
        changer.apply(changes)?;
        // A topic must outlast the definition that writes to it.
        if !self.defers_saving || delete_topic.is_some() {
            self.engine.save_changes()?;
        }
        if let Some((topic, subjects)) = &delete_topic {
            topics::delete(&self.engine, topic, subjects)?;
        }
        Ok(Outcome::Done(Done { message, query, changed }))
    }

    /// Plans a query, for a caller that runs it itself.
    pub fn bind(&self, query: &ast::Query) -> Result<BoundSelect> {
        let (settings, catalog) = (self.settings(), self.engine.catalog());
        let bound = bind_select(query, &catalog, &settings)?;
        self.files.check_sources(|| bound.select.plan.relations(), &catalog)?;
        Ok(bound)
    }

    /// Plans a query for [`Runtime::watch`](crate::runtime::Runtime::watch).
    pub fn bind_panel(&self, query: &ast::Query) -> Result<freshet_plan::Select> {
        let (settings, catalog) = (self.settings(), self.engine.catalog());
        let select = freshet_sql::bind_panel(query, &catalog, &settings)?;
        self.files.check_sources(|| select.plan.relations(), &catalog)?;
        Ok(select)
    }

    fn select(&self, query: &ast::Query) -> Result<Outcome> {
        let bound = self.bind(query)?;
        let push = bound.select.push;
        if push {
            self.follow_if_asked()?;
        }
        let rows = self.engine.runtime().select_unless(&bound.select, &self.is_cancelled)?;
        let may_delete = push && bound.select.plan.kind() == Kind::Table;
        Ok(Outcome::Rows(Box::new(Answer { rows, key_marks: bound.key_marks, push, may_delete })))
    }

    fn insert(
        &self,
        target: &ast::Ident,
        columns: &[ast::Ident],
        rows: &[Spanned<Vec<ast::Expr>>],
    ) -> Result<Outcome> {
        let runtime = self.engine.runtime();
        {
            // The rows must meet the columns that they were planned for.
            let _unchanging = self.engine.changer();
            let insert =
                self.plan("", |planner| Ok(planner.insert_values(target, columns, rows)?))?;
            runtime.insert_all(vec![insert])?;
        }
        if self.engine.is_following() {
            runtime.commit_and_apply()?;
        }
        Ok(Outcome::Silent)
    }

    fn alter_system(&self, name: &str, value: &str) -> Result<()> {
        let mut settings = self.engine.settings();
        settings.check_changeable(name, value)?;
        Ok(settings.set(name, value)?)
    }

    /// Following is put off until a statement needs it, so that a script's queries start together.
    fn follow_if_asked(&self) -> Result<()> {
        if self.engine.config().follow { self.engine.follow() } else { Ok(()) }
    }
}

fn silent(result: Result<()>, span: Span) -> Result<Outcome> {
    result.map(|()| Outcome::Silent).map_err(|error| error.or_at(span))
}
