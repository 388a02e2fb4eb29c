//! Functions in JavaScript. A plan carries the source, so any process can run it.

mod aggregate;
#[cfg(feature = "javascript")]
mod convert;
#[cfg(feature = "javascript")]
mod run;

use std::sync::Arc;

use freshet_data::Type;
use serde::{Deserialize, Serialize};

pub use aggregate::ScriptAggregate;
#[cfg(feature = "javascript")]
use run::Code;

use crate::function::custom::result;
use crate::function::{Prepared, prepared};
use crate::{Expr, Op, TypeError};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    /// As the body spells them.
    pub parameters: Vec<String>,
    pub body: String,
}

impl Script {
    fn code(&self) -> Code {
        Code::new(&self.parameters.join(", "), &self.body)
    }
}

impl Expr {
    /// A call of a script, which is given NULL arguments too.
    pub fn script(script: Script, args: Vec<Expr>, returns: Type) -> Result<Self, TypeError> {
        check_types(args.iter().map(Expr::ty).chain([&returns]))?;
        script.code().check()?;
        Ok(Self::new(Op::Script(Arc::new(script)), args, returns))
    }
}

fn check_types<'t>(mut types: impl Iterator<Item = &'t Type>) -> Result<(), TypeError> {
    let is_foreign = |ty: &Type| match ty {
        Type::Map(key, _) => **key != Type::String,
        _ => ty.is_decimal() || ty.is_temporal() || *ty == Type::Bytes,
    };
    types.find(|ty| ty.contains(&is_foreign)).map_or(Ok(()), |ty| {
        Err(TypeError::new(format!("JavaScript has no {ty}"))
            .hint("Pass it as a STRING or a number."))
    })
}

pub(crate) fn prepare(script: &Script, call: &Expr) -> Prepared {
    let (name, code, returns) = (script.name.clone(), script.code(), call.ty().clone());
    let types = Vec::from_iter(call.args.iter().map(|arg| arg.ty().clone()));
    prepared(move |args, cx| {
        result(&name, cx, |out| code.call(&mut args.iter().copied().zip(&types), &returns, out))
    })
}

/// A script's arguments, with their types.
type Arguments<'i, 'a> = &'i mut dyn Iterator<Item = (freshet_data::Datum<'a>, &'a Type)>;

/// With no interpreter, no script is accepted, and no plan that has one is started.
#[cfg(not(feature = "javascript"))]
struct Code;

#[cfg(not(feature = "javascript"))]
impl Code {
    const ABSENT: &str = "this program was built without JavaScript";

    fn new(_: &str, _: &str) -> Self {
        Self
    }

    fn check(&self) -> Result<(), TypeError> {
        Err(TypeError::new(Self::ABSENT))
    }

    fn call(&self, _: Arguments, _: &Type, _: &mut freshet_data::Packer<'_>) -> crate::Written {
        panic!("{}", Self::ABSENT)
    }
}
