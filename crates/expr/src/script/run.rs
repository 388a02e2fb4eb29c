//! Running a script within its limits.
//!
//! An interpreter cannot leave its thread, so each thread keeps one for each script that it runs.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::time::{Duration, Instant};

use freshet_data::{Packer, Type};
use rquickjs::context::intrinsic::{Eval, Json, MapSet, RegExp, RegExpCompiler};
use rquickjs::function::Args;
use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Function, Persistent, Runtime};
use xxhash_rust::xxh3::xxh3_128;

use super::{Arguments, convert};
use crate::{TypeError, Written};

const MAX_HEAP_BYTES: usize = 64 << 20;
const MAX_STACK_BYTES: usize = 256 << 10;
/// The interpreter checks in once in 10,000 loop turns and calls. Counting gives the same verdict
/// on any machine; the clock is for steps that are each slow.
const MAX_CHECKS: u32 = 1_000;
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_INTERPRETERS: usize = 256;

/// Leaves no source of chance or time, and no global to keep a value in by accident.
const PRELUDE: &str =
    "delete Math.random; delete globalThis.queueMicrotask; Object.freeze(globalThis);";

thread_local! {
    /// By the hash of their sources.
    static INTERPRETERS: RefCell<HashMap<u128, Interpreter>> = RefCell::default();
}

struct Interpreter {
    /// Dropped before the context that it belongs to.
    function: Persistent<Function<'static>>,
    context: Context,
    spent: Rc<Spent>,
}

/// What the present call has used.
#[derive(Default)]
struct Spent {
    checks: Cell<u32>,
    first_check: Cell<Option<Instant>>,
}

impl Spent {
    fn check(&self) -> bool {
        self.checks.set(self.checks.get() + 1);
        self.first_check.set(self.first_check.get().or_else(|| Some(Instant::now())));
        self.is_over()
    }

    fn is_over(&self) -> bool {
        self.checks.get() > MAX_CHECKS
            || self.first_check.get().is_some_and(|at| at.elapsed() > MAX_TIME)
    }
}

fn reason<'js>(ctx: &Ctx<'js>, error: CaughtError<'js>) -> String {
    match error {
        CaughtError::Error(error) => error.to_string(),
        CaughtError::Exception(exception) => exception.message().unwrap_or_default(),
        CaughtError::Value(value) => {
            let text =
                ctx.json_stringify(value).ok().flatten().and_then(|json| json.to_string().ok());
            format!("threw {}", text.unwrap_or_default())
        }
    }
}

impl Interpreter {
    fn new(source: &str) -> Result<Self, String> {
        let runtime = Runtime::new().map_err(|error| error.to_string())?;
        runtime.set_memory_limit(MAX_HEAP_BYTES);
        runtime.set_max_stack_size(MAX_STACK_BYTES);
        let spent = Rc::new(Spent::default());
        let watched = Rc::clone(&spent);
        runtime.set_interrupt_handler(Some(Box::new(move || watched.check())));
        let context = Context::custom::<(Eval, RegExpCompiler, RegExp, Json, MapSet)>(&runtime);
        let context = context.map_err(|error| error.to_string())?;
        let function = context.with(|ctx| {
            let function =
                ctx.eval::<(), _>(PRELUDE).and_then(|()| ctx.eval::<Function, _>(source));
            let function = function.catch(&ctx).map_err(|error| reason(&ctx, error));
            function.map(|function| Persistent::save(&ctx, function))
        })?;
        Ok(Self { function, context, spent })
    }

    fn call(&self, args: Arguments, returns: &Type, out: &mut Packer<'_>) -> Written {
        self.spent.checks.take();
        self.spent.first_check.take();
        self.context.with(|ctx| {
            let mut call = || {
                let mut values = Args::new(ctx.clone(), args.size_hint().0);
                for (arg, ty) in &mut *args {
                    values.push_arg(convert::to_script(&ctx, arg, ty)?)?;
                }
                convert::from_script(
                    &self.function.clone().restore(&ctx)?.call_arg(values)?,
                    returns,
                    out,
                )
            };
            call().catch(&ctx).map_err(|error| match self.spent.is_over() {
                true => "the script ran for too long".to_owned(),
                false => reason(&ctx, error),
            })
        })
    }
}

/// The source of one function.
pub(super) struct Code {
    source: String,
    hash: u128,
}

impl Code {
    pub fn new(parameters: &str, body: &str) -> Self {
        let source = format!("(function ({parameters}) {{{body}\n}})");
        Self { hash: xxh3_128(source.as_bytes()), source }
    }

    pub fn check(&self) -> Result<(), TypeError> {
        let refusal = |why| TypeError::new(format!("the script does not compile: {why}"));
        Interpreter::new(&self.source).map(drop).map_err(refusal)
    }

    pub fn call(&self, args: Arguments, returns: &Type, out: &mut Packer<'_>) -> Written {
        INTERPRETERS.with_borrow_mut(|all| {
            if all.len() == MAX_INTERPRETERS && !all.contains_key(&self.hash) {
                all.clear();
            }
            let interpreter = match all.entry(self.hash) {
                Entry::Occupied(known) => known,
                Entry::Vacant(place) => place.insert_entry(Interpreter::new(&self.source)?),
            };
            // One that fails is not kept, since it may be out of memory.
            interpreter.get().call(args, returns, out).inspect_err(|_| drop(interpreter.remove()))
        })
    }
}
