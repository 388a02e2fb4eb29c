//! Postgres's SQL as SQLite's, token by token.
//!
//! Only what differs is touched: casts, arrays (which become JSON), pattern operators, functions
//! in `FROM`, and qualified names. The rest, precedence included, is left to SQLite.

use freshet_sql::TokenKind;

use super::SCHEMAS;
use crate::postgres::dialect::{Token, quoted};
use crate::postgres::fault::{Fault, Result, state};

const MOST_TOKENS: usize = 20_000;
const MOST_DEPTH: usize = 100;

/// Functions that are called without parentheses.
pub const BARE_FUNCTIONS: &[&str] =
    &["current_user", "session_user", "current_role", "current_schema", "current_catalog"];
/// Words after which a parenthesis opens no call.
const KEYWORDS: &[&str] = &[
    "select",
    "from",
    "join",
    "on",
    "where",
    "and",
    "or",
    "not",
    "in",
    "as",
    "when",
    "then",
    "else",
    "case",
    "by",
    "having",
    "union",
    "all",
    "except",
    "intersect",
    "using",
    "over",
    "filter",
    "like",
    "between",
    "distinct",
    "values",
    "lateral",
    "is",
    "left",
    "right",
    "inner",
    "cross",
    "full",
    "limit",
    "offset",
    "order",
    "group",
    "with",
];
const AFTER_FROM: &[&str] =
    &["where", "group", "having", "order", "limit", "union", "except", "intersect"];
const SET_FUNCTIONS: &[&str] = &["generate_series", "unnest"];

enum Node<'a> {
    Atom(Token<'a>),
    Parentheses(Vec<Node<'a>>),
    Brackets(Vec<Node<'a>>),
}

impl Node<'_> {
    fn is(&self, word: &str) -> bool {
        self.is_any(&[word])
    }

    fn is_any(&self, words: &[&str]) -> bool {
        matches!(self, Self::Atom(token) if token.is_any(words))
    }
}

/// The query, and for each item of its `SELECT` whether that is a condition.
pub fn query(mut tokens: &[Token]) -> Result<(String, Vec<bool>)> {
    if tokens.len() > MOST_TOKENS {
        let message = format!("a query on the catalog has at most {MOST_TOKENS} tokens");
        return Err(Fault::new(state::LIMIT_EXCEEDED, message));
    }
    let nodes = nest(&mut tokens, None, 0)?;
    let list =
        nodes.iter().position(|node| node.is("select")).map_or(&[][..], |at| &nodes[at + 1..]);
    let list = list.split(|node| node.is("from") || node.is_any(AFTER_FROM)).next();
    let conditions = list.unwrap_or_default().split(|node| node.is(",")).map(is_condition);
    Ok((sql(&nodes, &mut None), conditions.collect()))
}

/// Also drops the system schemas' names, and `COLLATE`.
fn nest<'a>(rest: &mut &[Token<'a>], closer: Option<&str>, depth: usize) -> Result<Vec<Node<'a>>> {
    let unbalanced = || Fault::new(state::SYNTAX, "a bracket or quote is not matched");
    if depth > MOST_DEPTH {
        let message = format!("a query on the catalog nests at most {MOST_DEPTH} deep");
        return Err(Fault::new(state::LIMIT_EXCEEDED, message));
    }
    let mut nodes: Vec<Node> = Vec::new();
    while let Some(token) = rest.split_off_first() {
        let qualifies = token.is_name() && rest.first().is_some_and(|next| next.is("."));
        match token.text {
            _ if qualifies && SCHEMAS.contains(&&*token.value()) => *rest = &rest[1..],
            _ if nodes.pop_if(|last| last.is("collate")).is_some() => {}
            "(" if nodes.pop_if(|last| last.is("operator")).is_some() => {
                nodes.extend(nest(rest, Some(")"), depth + 1)?);
            }
            "(" => nodes.push(Node::Parentheses(nest(rest, Some(")"), depth + 1)?)),
            "[" => nodes.push(Node::Brackets(nest(rest, Some("]"), depth + 1)?)),
            text if Some(text) == closer => return Ok(nodes),
            ")" | "]" => return Err(unbalanced()),
            _ if token.kind == TokenKind::Unclosed => return Err(unbalanced()),
            _ => nodes.push(Node::Atom(*token)),
        }
    }
    if closer.is_none() { Ok(nodes) } else { Err(unbalanced()) }
}

fn is_condition(item: &[Node]) -> bool {
    const SIGNS: &[&str] = &[
        "=",
        "<>",
        "!=",
        "<",
        ">",
        "<=",
        ">=",
        "~",
        "and",
        "or",
        "not",
        "is",
        "in",
        "like",
        "ilike",
        "true",
        "false",
        "exists",
        "bool",
        "boolean",
        "pg_table_is_visible",
        "pg_is_in_recovery",
    ];
    match item {
        [first, ..] if first.is("case") => {
            item.windows(2).any(|pair| pair[0].is("then") && pair[1].is_any(&["true", "false"]))
        }
        [Node::Parentheses(inner), ..] if !is_query(inner) && is_condition(inner) => true,
        _ => item.iter().any(|node| node.is_any(SIGNS)),
    }
}

fn is_query(nodes: &[Node]) -> bool {
    nodes.first().is_some_and(|first| first.is_any(&["select", "with", "values"]))
}

/// `expanded` is the array that `_pg_expandarray` repeats the enclosing query's rows for.
fn sql(nodes: &[Node], expanded: &mut Option<String>) -> String {
    let own = &mut None;
    let expanded = if is_query(nodes) { own } else { expanded };
    let mut writer = Writer { rest: nodes, pieces: Vec::new(), in_from: false, expanded };
    while let Some(node) = writer.rest.split_off_first() {
        writer.node(node);
    }
    writer.end_from();
    writer.pieces.join(" ")
}

struct Writer<'a, 'n> {
    rest: &'n [Node<'n>],
    /// An operand is one piece, so a postfix operator applies to the last.
    pieces: Vec<String>,
    in_from: bool,
    expanded: &'a mut Option<String>,
}

impl<'n> Writer<'_, 'n> {
    fn node(&mut self, node: &'n Node<'n>) {
        let piece = match node {
            Node::Parentheses(inner) => format!("({})", self.sql(inner)),
            Node::Brackets(index) => format!("array_item({}, {})", self.pop(), self.sql(index)),
            Node::Atom(token) => match token.kind {
                TokenKind::Word => self.word(token.value()),
                TokenKind::QuotedName => quoted(&token.value(), '`'),
                TokenKind::String => quoted(&token.value(), '\''),
                TokenKind::Parameter => token.text.replace('$', "?"),
                _ => self.symbol(token.text),
            },
        };
        self.pieces.push(piece);
    }

    fn sql(&mut self, nodes: &[Node]) -> String {
        sql(nodes, self.expanded)
    }

    fn pop(&mut self) -> String {
        self.pieces.pop().unwrap_or_default()
    }

    fn follows(&self, pieces: &[&str]) -> bool {
        self.pieces.last().is_some_and(|last| pieces.contains(&last.as_str()))
    }

    fn eat(&mut self, words: &[&str]) -> bool {
        self.rest.first().is_some_and(|next| next.is_any(words))
            && self.rest.split_off_first().is_some()
    }

    fn name(&mut self) -> Option<String> {
        let Some(Node::Atom(token)) = self.rest.first() else { return None };
        token.is_name().then(|| self.rest.split_off_first()).map(|_| token.value())
    }

    fn parentheses(&mut self) -> Option<&'n [Node<'n>]> {
        let Some(Node::Parentheses(inner)) = self.rest.first() else { return None };
        self.rest = &self.rest[1..];
        Some(inner)
    }

    fn symbol(&mut self, symbol: &str) -> String {
        match symbol {
            "::" => {
                let operand = self.pop();
                self.cast(operand)
            }
            "." => match (self.pop(), self.name()) {
                (base, Some(field)) if base.starts_with('(') => {
                    format!("json_extract({base}, {})", quoted(&format!("$.{field}"), '\''))
                }
                (base, Some(name)) => format!("{base}.{}", quoted(&name, '`')),
                (base, None) => format!("{base}."),
            },
            "!" => "not".into(),
            "~" if self.eat(&["*"]) => "regexp '(?i)' ||".into(),
            "~" if self.eat(&["~"]) => "like".into(),
            "~" => "regexp".into(),
            _ => symbol.into(),
        }
    }

    fn cast(&mut self, operand: String) -> String {
        let ty = self.name().unwrap_or_default();
        self.eat(&["varying", "precision"]);
        self.parentheses();
        if let [Node::Brackets(_), rest @ ..] = self.rest {
            self.rest = rest;
            return format!("unnest({operand})");
        }
        let is_literal = operand.starts_with(['\'', '?']);
        match ty.as_str() {
            "regclass" | "regtype" | "regnamespace" if is_literal => format!("to_{ty}({operand})"),
            "regclass" | "regnamespace" => format!("object_name({operand})"),
            "regtype" => format!("format_type({operand}, null)"),
            "oid" | "int" | "int2" | "int4" | "int8" | "integer" | "smallint" | "bigint" => {
                format!("cast({operand} as integer)")
            }
            "float4" | "float8" | "real" | "double" | "numeric" => {
                format!("cast({operand} as real)")
            }
            "bool" | "boolean" => format!("({operand} in (1, 't', 'true', 'on'))"),
            "text" | "varchar" | "character" | "name" => format!("cast({operand} as text)"),
            _ => operand,
        }
    }

    fn word(&mut self, word: String) -> String {
        if self.follows(&["as"]) && !KEYWORDS.contains(&&*word) {
            return quoted(&word, '`');
        }
        if word == "from" && !self.follows(&["distinct"]) {
            self.in_from = true;
        } else if AFTER_FROM.contains(&&*word) {
            self.end_from();
        }
        let is_quantifier = word == "all" && self.follows(&["<>", "!="]);
        let is_call = is_quantifier || !KEYWORDS.contains(&&*word);
        if let Some(arguments) = is_call.then(|| self.parentheses()).flatten() {
            return match self.in_from && self.follows(&["from", "join", ","]) {
                true => self.source(&word, arguments),
                false => self.call(&word, arguments),
            };
        }
        match (word.as_str(), self.rest) {
            ("array", [Node::Brackets(items), rest @ ..]) => {
                self.rest = rest;
                format!("json_array({})", self.sql(items))
            }
            ("ilike", _) => "match".into(),
            ("user", _) => "current_user()".into(),
            _ if BARE_FUNCTIONS.contains(&&*word) => format!("{word}()"),
            _ => word,
        }
    }

    fn end_from(&mut self) {
        if std::mem::take(&mut self.in_from)
            && let Some(array) = self.expanded.take()
        {
            self.pieces.push(format!(", json_each({array}) as expanded"));
        }
    }

    fn call(&mut self, function: &str, arguments: &'n [Node<'n>]) -> String {
        let split = |word| {
            arguments.iter().rposition(|node| node.is(word)).map(|at| arguments.split_at(at))
        };
        if let ("cast", Some((operand, ty))) = (function, split("as")) {
            let operand = format!("({})", self.sql(operand));
            let rest = std::mem::replace(&mut self.rest, &ty[1..]);
            let cast = self.cast(operand);
            self.rest = rest;
            return cast;
        }
        if let ("trim", Some((characters, text))) = (function, split("from")) {
            let characters = characters.iter().filter(|node| !node.is("both"));
            let characters: Vec<_> =
                characters.map(|c| self.sql(std::slice::from_ref(c))).collect();
            let characters = characters.first().map_or("' '", String::as_str);
            return format!("trim({}, {characters})", self.sql(&text[1..]));
        }
        if function == "substring" {
            let parts = arguments.split(|node| node.is_any(&["from", "for"]));
            return format!(
                "substr({})",
                parts.map(|p| self.sql(p)).collect::<Vec<_>>().join(", ")
            );
        }
        let inner = self.sql(arguments);
        match function {
            "any" | "some" | "all" => {
                let negation = if self.pop() == "=" { "" } else { "not " };
                match is_query(arguments) {
                    true => format!("{negation}in ({inner})"),
                    false => format!("{negation}in (select value from json_each(unnest({inner})))"),
                }
            }
            "array" => format!(
                "(with listed(item) as ({inner}) select json_group_array(item) from listed)"
            ),
            "array_agg" => format!("json_group_array({inner})"),
            "_pg_expandarray" => {
                *self.expanded = Some(inner);
                "json_object('x', expanded.value, 'n', expanded.key + 1)".into()
            }
            _ => format!("{function}({inner})"),
        }
    }

    /// A function in `FROM`, with its alias.
    fn source(&mut self, function: &str, arguments: &[Node]) -> String {
        if function == "pg_get_keywords" {
            return function.into();
        }
        let call = format!("{function}({})", self.sql(arguments));
        self.eat(&["as"]);
        let is_aliased = self.rest.first().is_some_and(|next| !next.is_any(KEYWORDS));
        let alias = is_aliased.then(|| self.name()).flatten().unwrap_or_else(|| function.into());
        let alias = quoted(&alias, '`');
        let column = self.parentheses().map_or_else(|| alias.clone(), |column| self.sql(column));
        match SET_FUNCTIONS.contains(&function) {
            true => format!("(select value as {column} from json_each({call})) {alias}"),
            false => format!("(select {call} as {column}) {alias}"),
        }
    }
}
