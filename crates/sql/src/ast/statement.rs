//! Statements.

use freshet_plan::Millis;

use super::{DashboardStatement, DataType, Expr, Ident, Literal, Query, Spanned};

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Box<Query>),
    CreateSource(CreateSource),
    CreateAs(CreateAs),
    CreateType {
        name: Ident,
        ty: DataType,
        if_not_exists: bool,
    },
    CreateFunction(Box<CreateFunction>),
    CreateIndex {
        name: Option<Ident>,
        on: Ident,
        columns: Vec<Ident>,
        if_not_exists: bool,
    },
    Dashboard(DashboardStatement),
    /// `INSERT INTO target [(columns)] VALUES (…), …`
    InsertValues {
        target: Ident,
        columns: Vec<Ident>,
        rows: Vec<Spanned<Vec<Expr>>>,
    },
    /// `INSERT INTO target [(columns)] [WITH (…)] SELECT …`
    InsertSelect {
        target: Ident,
        columns: Vec<Ident>,
        properties: Vec<Property>,
        query: Box<Query>,
    },
    Update {
        target: Ident,
        assignments: Vec<(Ident, Expr)>,
        filter: Option<Expr>,
    },
    Delete {
        target: Ident,
        filter: Option<Expr>,
    },
    Drop {
        kind: RelationKind,
        name: Ident,
        if_exists: bool,
        delete_topic: bool,
    },
    DropType {
        name: Ident,
        if_exists: bool,
    },
    DropFunction {
        name: Ident,
        if_exists: bool,
    },
    DropIndex {
        name: Ident,
        if_exists: bool,
    },
    /// `ALTER STREAM name ADD COLUMN …`
    Alter {
        kind: RelationKind,
        name: Ident,
        add: Vec<ColumnDef>,
    },
    /// With no `query`, the action is for `ALL`.
    Control {
        action: QueryAction,
        query: Option<Ident>,
    },
    Show {
        what: Listing,
        extended: bool,
    },
    Describe {
        name: Ident,
        extended: bool,
    },
    /// `DESCRIBE STREAMS`, `TABLES` or `VIEWS`
    DescribeAll {
        kind: RelationKind,
        extended: bool,
    },
    DescribeFunction(Ident),
    Explain {
        analyze: bool,
        statement: Box<Statement>,
    },
    /// `EXPLAIN` of a running query's id or a view's name.
    ExplainNamed {
        analyze: bool,
        name: Ident,
    },
    Print {
        topic: Spanned<String>,
        from_beginning: bool,
        interval: Option<u64>,
        limit: Option<u64>,
    },
    Set {
        name: Spanned<String>,
        value: Spanned<String>,
    },
    Unset {
        name: Spanned<String>,
    },
    AlterSystem {
        name: Spanned<String>,
        value: Spanned<String>,
    },
    Define {
        name: Ident,
        value: String,
    },
    Undefine {
        name: Ident,
    },
    Assert {
        target: Assertion,
        exists: bool,
        timeout: Option<Millis>,
    },
    RunScript {
        path: Spanned<String>,
    },
    /// Any statement about Kafka Connect's connectors.
    Connector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelationKind {
    Stream,
    Table,
    /// A materialized view.
    View,
}

/// `CREATE STREAM` or `CREATE TABLE` over a topic or a file.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateSource {
    pub kind: RelationKind,
    pub name: Ident,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// `CREATE SOURCE …`
    pub read_only: bool,
    /// Empty if they are to be inferred. `PRIMARY KEY (a, b)` has marked the columns it names.
    pub columns: Vec<ColumnDef>,
    pub properties: Vec<Property>,
}

/// `CREATE STREAM`, `TABLE` or `MATERIALIZED VIEW`, `AS` a query.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateAs {
    pub kind: RelationKind,
    pub name: Ident,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// New names for a view's columns.
    pub columns: Vec<Ident>,
    pub properties: Vec<Property>,
    pub query: Box<Query>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDef {
    pub name: Ident,
    pub ty: DataType,
    pub role: ColumnRole,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnRole {
    Value,
    Key,
    PrimaryKey,
    Headers,
    Header(String),
}

/// `name = value` in a `WITH` list. The name is upper-cased, and none appears twice.
#[derive(Clone, Debug, PartialEq)]
pub struct Property {
    pub name: Ident,
    pub value: Spanned<Literal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryAction {
    Terminate,
    Pause,
    Resume,
}

/// What `SHOW` lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Streams,
    Tables,
    Views,
    Indexes,
    Queries,
    Topics { all: bool },
    Properties,
    Functions,
    Types,
    Dashboards,
    Variables,
    Watermarks,
    Cluster,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Assertion {
    Topic {
        name: Spanned<String>,
        properties: Vec<Property>,
    },
    /// At least one of the two is given.
    Schema {
        subject: Option<String>,
        id: Option<u64>,
    },
}

/// `CREATE FUNCTION name(parameters) RETURNS type RETURN body`
#[derive(Clone, Debug, PartialEq)]
pub struct CreateFunction {
    pub name: Ident,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub parameters: Vec<(Ident, DataType)>,
    pub returns: DataType,
    /// `RETURNS SETOF`: the body gives an array of rows.
    pub returns_rows: bool,
    pub body: FunctionBody,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FunctionBody {
    Sql(Expr),
    JavaScript(Spanned<String>),
    /// Of `CREATE AGGREGATE FUNCTION`. The state's type defaults to the result's.
    Aggregate {
        state: Option<DataType>,
        script: Spanned<String>,
    },
}
