//! The statements behind each name, by which a script that is run again is recognized.

use serde::{Deserialize, Serialize};

use super::Catalog;
use crate::ast::Statement;
use crate::{Settings, Variables, parse_statement};

/// A statement that has changed the catalog, with what its meaning depended on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Executed {
    pub text: String,
    /// Those that the text mentions.
    variables: Vec<(String, String)>,
    pub ksqldb_semantics: bool,
}

impl Executed {
    pub fn new(text: &str, variables: &Variables, settings: &Settings) -> Self {
        let upper = text.to_uppercase();
        let mentioned =
            variables.iter().filter(|(name, _)| upper.contains(&format!("${{{name}}}")));
        Self {
            text: text.to_owned(),
            variables: mentioned.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            ksqldb_semantics: settings.ksqldb_semantics(),
        }
    }

    /// `None` if it had parameters, whose arguments are not kept.
    pub fn statement(&self) -> Option<Statement> {
        let mut variables = Variables::default();
        self.variables.iter().for_each(|(name, value)| variables.define(name, value));
        parse_statement(&*self.text, &variables).ok()
    }
}

impl Catalog {
    /// The statements that have made what a subject is now, oldest first.
    pub fn history(&self, subject: &str) -> &[Executed] {
        self.histories.get(subject).map_or(&[], Vec::as_slice)
    }
}
