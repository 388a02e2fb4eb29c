//! Closures as SQL functions.
//!
//! A function is known to the whole process, and every process of a cluster must register it
//! before it starts. Its result must depend on its arguments alone. A NULL argument needs an
//! `Option`; that failing, or a panic, sets the record aside.
//!
//! Registering fails if the name is a built-in function's, or was given another signature.

use std::marker::PhantomData;
use std::sync::Arc;

use freshet_data::{Datum, Packer, Type};
use freshet_expr::{Custom, Fold, Implementation, Written};

use crate::value::{Shape, read, upper_case, write};
use crate::{Data, Error, Result};

/// Registers a function that gives one value for each row.
pub fn scalar<A: Arguments, R: Data>(
    name: &str,
    function: impl Fn(A) -> R + Send + Sync + 'static,
) -> Result<()> {
    register(name, closure(A::types()?, move |args| Ok(function(A::read(args)?)))?)
}

/// Registers a function that gives any number of rows for each row, as `EXPLODE` does.
pub fn table<A: Arguments, I: IntoIterator<Item: Data>>(
    name: &str,
    function: impl Fn(A) -> I + Send + Sync + 'static,
) -> Result<()> {
    register(name, table_closure(A::types()?, move |args| Ok(function(A::read(args)?)))?)
}

/// Registers an aggregate, whose state starts as its type's default.
///
/// Workers `add` rows to states of their own and then `merge` those, so the result must not
/// depend on the order of either.
pub fn aggregate<A: Arguments, S: Data + Default, R: Data>(
    name: &str,
    add: impl Fn(S, A) -> S + Send + Sync + 'static,
    merge: impl Fn(S, S) -> S + Send + Sync + 'static,
    finish: impl Fn(S) -> R + Send + Sync + 'static,
) -> Result<()> {
    let fold = fold(
        A::types()?,
        false,
        move |state: Option<S>, args| Ok(add(state.unwrap_or_default(), A::read(args)?)),
        merge,
        move |state| finish(state.unwrap_or_default()),
    );
    register(name, fold?)
}

fn register(name: &str, custom: Custom) -> Result<()> {
    let parameters = custom.parameters.iter().map(upper_case).collect();
    let custom = Custom { parameters, returns: upper_case(&custom.returns), ..custom };
    custom.register(name).map_err(Error::new)
}

/// A function's arguments: a tuple of one to six [`Data`] types.
pub trait Arguments: Sized + 'static {
    #[doc(hidden)]
    fn types() -> Result<Vec<Type>>;

    #[doc(hidden)]
    fn read(args: &[Datum<'_>]) -> Result<Self>;
}

macro_rules! arguments {
    ($(($($name:ident $index:tt),+))+) => {$(
        impl<$($name: Data),+> Arguments for ($($name,)+) {
            fn types() -> Result<Vec<Type>> {
                Ok(vec![$(Shape::of::<$name>()?.ty),+])
            }

            fn read(args: &[Datum<'_>]) -> Result<Self> {
                Ok(($(read::<$name>(args[$index])?,)+))
            }
        }
    )+};
}

arguments!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5));

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}

pub(crate) fn closure<R: Data>(
    parameters: Vec<Type>,
    function: impl Fn(&[Datum<'_>]) -> Result<R> + Send + Sync + 'static,
) -> Result<Custom> {
    let returns = Shape::of::<R>()?.ty;
    let ty = returns.clone();
    let implementation =
        Implementation::Scalar(Arc::new(move |args, out| Ok(write(&function(args)?, &ty, out)?)));
    Ok(Custom { parameters, returns, implementation })
}

pub(crate) fn table_closure<I: IntoIterator<Item: Data>>(
    parameters: Vec<Type>,
    function: impl Fn(&[Datum<'_>]) -> Result<I> + Send + Sync + 'static,
) -> Result<Custom> {
    let ty = Shape::of::<I::Item>()?.ty;
    let returns = Type::array(ty.clone());
    let implementation = Implementation::Table(Arc::new(move |args, out| {
        let mut items = function(args)?.into_iter();
        Ok(out.list(|out| items.try_for_each(|item| write(&item, &ty, out)))?)
    }));
    Ok(Custom { parameters, returns, implementation })
}

/// Passes a value on under a type that differs only in the case of its names.
pub(crate) fn retyping(from: Type, returns: Type) -> Custom {
    let implementation = Implementation::Scalar(Arc::new(|args, out| {
        out.push(args[0]);
        Ok(())
    }));
    Custom { parameters: vec![from], returns, implementation }
}

pub(crate) fn fold<S: Data, R: Data>(
    parameters: Vec<Type>,
    in_order: bool,
    add: impl Fn(Option<S>, &[Datum<'_>]) -> Result<S> + Send + Sync + 'static,
    merge: impl Fn(S, S) -> S + Send + Sync + 'static,
    finish: impl Fn(Option<S>) -> R + Send + Sync + 'static,
) -> Result<Custom> {
    let (state, returns) = (Shape::of::<S>()?.ty, Shape::of::<R>()?.ty);
    let result = returns.clone();
    let steps = Steps { in_order, state, result, add, merge, finish, types: PhantomData };
    let implementation = Implementation::Aggregate(Arc::new(steps));
    Ok(Custom { parameters, returns, implementation })
}

struct Steps<S, Add, Merge, Finish> {
    in_order: bool,
    state: Type,
    result: Type,
    add: Add,
    merge: Merge,
    finish: Finish,
    types: PhantomData<fn(S)>,
}

impl<S: Data, R: Data, Add, Merge, Finish> Fold for Steps<S, Add, Merge, Finish>
where
    Add: Fn(Option<S>, &[Datum<'_>]) -> Result<S> + Send + Sync,
    Merge: Fn(S, S) -> S + Send + Sync,
    Finish: Fn(Option<S>) -> R + Send + Sync,
{
    fn is_order_sensitive(&self) -> bool {
        self.in_order
    }

    fn add(&self, state: Option<Datum<'_>>, args: &[Datum<'_>], out: &mut Packer<'_>) -> Written {
        let next = (self.add)(state.map(read).transpose()?, args)?;
        Ok(write(&next, &self.state, out)?)
    }

    fn merge(&self, first: Datum<'_>, second: Datum<'_>, out: &mut Packer<'_>) -> Written {
        Ok(write(&(self.merge)(read(first)?, read(second)?), &self.state, out)?)
    }

    fn finish(&self, state: Option<Datum<'_>>, out: &mut Packer<'_>) -> Written {
        Ok(write(&(self.finish)(state.map(read).transpose()?), &self.result, out)?)
    }
}
