//! Functions in JavaScript. A plan carries the source, so any process can run it.

#[cfg(feature = "javascript")]
mod convert;
#[cfg(feature = "javascript")]
mod run;

use std::sync::Arc;

use freshet_data::Type;
use serde::{Deserialize, Serialize};

#[cfg(feature = "javascript")]
use run::check;
#[cfg(feature = "javascript")]
pub(crate) use run::prepare;

use crate::{Expr, Op, TypeError};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    /// As the body spells them.
    pub parameters: Vec<String>,
    pub body: String,
}

impl Expr {
    /// A call of a script, which is given NULL arguments too.
    pub fn script(script: Script, args: Vec<Expr>, returns: Type) -> Result<Self, TypeError> {
        let is_foreign = |ty: &Type| match ty {
            Type::Map(key, _) => **key != Type::String,
            _ => ty.is_decimal() || ty.is_temporal() || *ty == Type::Bytes,
        };
        if let Some(ty) =
            args.iter().map(Expr::ty).chain([&returns]).find(|ty| ty.contains(&is_foreign))
        {
            return Err(TypeError::new(format!("JavaScript has no {ty}"))
                .hint("Pass it as a STRING or a number."));
        }
        check(&script)?;
        Ok(Self::new(Op::Script(Arc::new(script)), args, returns))
    }
}

#[cfg(not(feature = "javascript"))]
fn check(_: &Script) -> Result<(), TypeError> {
    Err(TypeError::new("this program was built without JavaScript"))
}

#[cfg(not(feature = "javascript"))]
pub(crate) fn prepare(script: &Arc<Script>, _: &Expr) -> crate::function::Prepared {
    crate::function::custom::missing(&script.name)
}
