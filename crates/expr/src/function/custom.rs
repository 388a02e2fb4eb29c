//! Functions that the embedding program provides.
//!
//! A plan only names such a function, so every process that runs the plan must have registered it.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use freshet_data::{Datum, Packer, Type, unpack};

use super::{BUILT_IN, Function, Kind, Overload, Param, Prepared, prepared};
use crate::{Context, EvalError, Expr, Op, Outcome, TypeError, aggregate};

/// Whether a function has packed exactly one value, of its declared type, or why it has not.
pub type Written = Result<(), String>;

type Evaluate = dyn Fn(&[Datum<'_>], &mut Packer<'_>) -> Written + Send + Sync;

/// An aggregate, as steps from one packed state to the next. `None` stands for no rows.
pub trait Fold: Send + Sync {
    /// Whether rows must be added in the order of their positions, which only a stream has.
    fn is_order_sensitive(&self) -> bool;

    fn add(&self, state: Option<Datum<'_>>, args: &[Datum<'_>], out: &mut Packer<'_>) -> Written;

    fn merge(&self, first: Datum<'_>, second: Datum<'_>, out: &mut Packer<'_>) -> Written;

    fn finish(&self, state: Option<Datum<'_>>, out: &mut Packer<'_>) -> Written;
}

/// Each kind is called with NULL arguments too.
#[derive(Clone)]
pub enum Implementation {
    Scalar(Arc<Evaluate>),
    /// Packs the array of its rows, which is also its declared type.
    Table(Arc<Evaluate>),
    Aggregate(Arc<dyn Fold>),
}

#[derive(Clone)]
pub struct Custom {
    pub parameters: Vec<Type>,
    pub returns: Type,
    pub implementation: Implementation,
}

struct Entry {
    declaration: &'static Function,
    custom: Custom,
}

static REGISTERED: RwLock<BTreeMap<String, Entry>> = RwLock::new(BTreeMap::new());

fn registered() -> RwLockReadGuard<'static, BTreeMap<String, Entry>> {
    REGISTERED.read().unwrap_or_else(PoisonError::into_inner)
}

impl Custom {
    /// The heading that registered functions are listed under.
    const CATEGORY: &str = "Rust functions";

    /// Makes the function known to the whole process. It takes the place of an earlier one of the
    /// same name and signature, in the queries that start from now on.
    pub fn register(self, name: &str) -> Result<(), TypeError> {
        let name = name.to_ascii_uppercase();
        if BUILT_IN.contains_key(&*name) {
            return Err(TypeError::new(format!("{name} is a built-in function")));
        }
        let mut all = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
        let declaration = match all.get(&name) {
            None => self.declare(&name),
            Some(old) if old.custom.signature() == self.signature() => old.declaration,
            Some(_) => {
                return Err(TypeError::new(format!("{name} is registered with another signature")));
            }
        };
        all.insert(name, Entry { declaration, custom: self });
        Ok(())
    }

    /// Forgets a function that no engine will use again.
    pub fn unregister(name: &str) {
        let mut all = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
        let removed = all.remove(&name.to_ascii_uppercase());
        // What a closure owns may itself use the registry as it is dropped.
        drop(all);
        drop(removed);
    }

    /// The declarations of all that are registered, in the order of their names.
    pub fn declarations() -> Vec<&'static Function> {
        registered().values().map(|entry| entry.declaration).collect()
    }

    pub(super) fn declaration(name: &str) -> Option<&'static Function> {
        registered().get(name).map(|entry| entry.declaration)
    }

    /// The implementation that a plan's call means, if this process has one of the same types.
    pub(crate) fn find(name: &str, args: &[Expr], returns: &Type) -> Option<Implementation> {
        let all = registered();
        let custom = &all.get(name)?.custom;
        let fits =
            custom.returns == *returns && custom.parameters.iter().eq(args.iter().map(Expr::ty));
        fits.then(|| custom.implementation.clone())
    }

    pub(crate) fn lacks(name: &str, args: &[Expr], returns: &Type) -> bool {
        !BUILT_IN.contains_key(name) && Self::find(name, args, returns).is_none()
    }

    fn signature(&self) -> (Kind, &[Type], &Type) {
        let kind = match self.implementation {
            Implementation::Scalar(_) => Kind::Scalar,
            Implementation::Table(_) => Kind::Table,
            Implementation::Aggregate(_) => Kind::Aggregate,
        };
        (kind, &self.parameters, &self.returns)
    }

    /// A declaration is a few names and types, and lasts as long as the process.
    fn declare(&self, name: &str) -> &'static Function {
        let (kind, parameters, returns) = self.signature();
        let exact = |ty: &Type| Param::Exact(Box::leak(Box::new(ty.clone())));
        let params = parameters.iter().map(exact).collect::<Vec<_>>().leak();
        let overload = match kind {
            Kind::Aggregate => Overload::aggregate(params, exact(returns), aggregate::custom),
            _ => Overload::prepare(params, exact(returns), prepare).takes_nulls(),
        };
        Box::leak(Box::new(Function {
            name: name.to_owned().leak(),
            aliases: &[],
            kind,
            category: Self::CATEGORY,
            doc: "Provided by the program that runs the engine.",
            example: ("", ""),
            overloads: vec![overload].leak(),
        }))
    }
}

/// Stops the engine, where setting every row aside would lose them all.
pub(crate) fn missing(name: &str) -> ! {
    panic!("a query calls {name}, which this process has not registered with the same types")
}

fn prepare(call: &Expr) -> Prepared {
    let Op::Call { name, .. } = &call.op else { unreachable!("only a call is prepared") };
    let Some(Implementation::Scalar(eval) | Implementation::Table(eval)) =
        Custom::find(name, &call.args, call.ty())
    else {
        missing(name)
    };
    let name = name.clone();
    prepared(move |args, cx| result(&name, cx, |out| eval(args, out)))
}

/// The value that the program's code packs.
pub(crate) fn result<'a>(
    name: &str,
    cx: &'a Context,
    write: impl FnOnce(&mut Packer<'_>) -> Written,
) -> Outcome<'a> {
    let packed = cx.buffer(|out| guarded(name, || write(&mut Packer::row(out))))?;
    Ok(unpack(packed).next().unwrap_or(Datum::Null))
}

/// Runs the program's code, and turns its panic into the row's error.
pub(crate) fn guarded(name: &str, run: impl FnOnce() -> Written) -> Result<(), EvalError> {
    match catch_unwind(AssertUnwindSafe(run)) {
        Ok(written) => written.map_err(|why| EvalError::new(format_args!("{name}: {why}"))),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(EvalError::new(format_args!("{name} panicked: {text}")))
        }
    }
}
