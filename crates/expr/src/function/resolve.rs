//! Choosing the overload that a call means.

use freshet_data::Type;

use super::{Function, Kind, Overload, Param};
use crate::check::{as_decimal, common_type};
use crate::{Expr, Op, Semantics, TypeError};

const GENERIC_COST: u32 = 1;
const ANY_COST: u32 = 10;
const PARSE_COST: u32 = 20;

/// What an overload's type variables stand for in one call.
#[derive(Default)]
struct Bindings([Option<Type>; 4]);

impl Bindings {
    /// Binds variables, and gives the cost of passing a `ty` as a `param`, if that can be done.
    fn accept(&mut self, param: Param, ty: &Type) -> Option<u32> {
        if let Some(variable) = param.variable() {
            let bound = &mut self.0[variable];
            *bound = Some(common_type(bound.as_ref().unwrap_or(&Type::Null), ty)?);
            return Some(GENERIC_COST);
        }
        match (param, ty) {
            (Param::Unit | Param::Lambda(..), _) => None,
            (Param::Any, _) => Some(ANY_COST),
            (_, Type::Null) => Some(0),
            (Param::Exact(exact), _) => (common_type(ty, exact)? == *exact).then_some(0),
            (Param::Array(param), Type::Array(item)) => self.accept(*param, item),
            (Param::Map(key_param, value_param), Type::Map(key, value)) => {
                Some(self.accept(*key_param, key)? + self.accept(*value_param, value)?)
            }
            (Param::Decimal, _) if ty.is_decimal() => Some(0),
            (Param::BigInt, Type::Int) | (Param::Timestamp, Type::Date) => Some(2),
            (Param::Decimal, Type::Int | Type::BigInt) => Some(4),
            (Param::Double, _) if ty.is_numeric() && *ty != Type::Double => Some(6),
            (Param::Timestamp, Type::String) => Some(PARSE_COST),
            (Param::Date | Param::Time | Param::Bytes, Type::String) => Some(PARSE_COST + 1),
            _ => (param.simple()? == *ty).then_some(0),
        }
    }

    fn accept_argument(&mut self, param: Param, arg: &Expr) -> Option<u32> {
        match (param, &arg.op) {
            (Param::Unit, Op::Unit(_)) => Some(0),
            (Param::Lambda(params, result), Op::Lambda { types, .. }) => {
                // A decimal that a lambda feeds back to itself would gain digits without end.
                let fed_back = params.contains(result)
                    && matches!(
                        (self.instantiate(*result, &Type::Null), arg.ty()),
                        (Type::Decimal { scale: kept, .. }, Type::Decimal { scale, .. })
                            if kept >= *scale
                    );
                let cost = if fed_back { 0 } else { self.accept(*result, arg.ty())? };
                (self.instantiate_all(params) == *types).then_some(cost)
            }
            (_, Op::Unit(_) | Op::Lambda { .. }) => None,
            _ => self.accept(param, arg.ty()),
        }
    }

    /// The type that `param` stands for when it is given an `actual`.
    fn instantiate(&self, param: Param, actual: &Type) -> Type {
        if let Some(variable) = param.variable() {
            return self.0[variable].clone().unwrap_or(Type::Null);
        }
        let (first, second) = match actual {
            Type::Array(item) => (&**item, &Type::Null),
            Type::Map(key, value) => (&**key, &**value),
            _ => (actual, actual),
        };
        match param {
            Param::Array(item) => Type::array(self.instantiate(*item, first)),
            Param::Map(key, value) => {
                Type::map(self.instantiate(*key, first), self.instantiate(*value, second))
            }
            Param::Lambda(_, result) => self.instantiate(*result, actual),
            Param::Decimal => as_decimal(actual),
            _ => param.simple().unwrap_or_else(|| actual.clone()),
        }
    }

    fn instantiate_all(&self, params: &[Param]) -> Vec<Type> {
        params.iter().map(|&param| self.instantiate(param, &Type::Null)).collect()
    }
}

impl Overload {
    fn param(&self, index: usize) -> Option<Param> {
        self.params.get(index).or(self.params.last().filter(|_| self.variadic)).copied()
    }

    /// Matches the first arguments of a call.
    fn accept(&self, args: &[Expr]) -> Option<(u32, Bindings)> {
        let mut bindings = Bindings::default();
        let mut cost = u32::from(self.variadic);
        for (index, arg) in args.iter().enumerate() {
            cost += bindings.accept_argument(self.param(index)?, arg)?;
        }
        Some((cost, bindings))
    }
}

impl Function {
    /// Whether a bare word at this place among the arguments may be a [unit](Expr::unit).
    pub fn takes_unit(&self, index: usize) -> bool {
        self.overloads.iter().any(|overload| overload.param(index) == Some(Param::Unit))
    }

    /// The types of the `count` parameters of a lambda that follows the `earlier` arguments.
    pub fn lambda_parameters(
        &self,
        earlier: &[Expr],
        count: usize,
    ) -> Result<Vec<Type>, TypeError> {
        let types =
            self.overloads.iter().find_map(|overload| match overload.param(earlier.len()) {
                Some(Param::Lambda(params, _)) if params.len() == count => {
                    Some(overload.accept(earlier)?.1.instantiate_all(params))
                }
                _ => None,
            });
        types.ok_or_else(|| {
            let lambda =
                format!("a lambda of {count} parameter{}", if count == 1 { "" } else { "s" });
            self.mismatch(earlier.iter().map(describe).chain([lambda]), Semantics::Standard)
        })
    }

    /// The index of the best overload, the arguments converted for it, and its result's type.
    pub(crate) fn resolve(
        &self,
        args: Vec<Expr>,
        semantics: Semantics,
    ) -> Result<(usize, Vec<Expr>, Type), TypeError> {
        let candidates = self.overloads.iter().enumerate().filter(|(_, overload)| {
            overload.applies_to(semantics)
                && args.len() + usize::from(overload.variadic) >= overload.params.len()
        });
        let (index, (_, bindings)) = candidates
            .filter_map(|(index, overload)| Some((index, overload.accept(&args)?)))
            .min_by_key(|(_, (cost, _))| *cost)
            .ok_or_else(|| self.mismatch(args.iter().map(describe), semantics))?;
        let overload = &self.overloads[index];
        let params = (0..).map_while(|index| overload.param(index));
        let converted = args.into_iter().zip(params).map(|(arg, param)| {
            let ty = bindings.instantiate(param, arg.ty());
            arg.converted(&ty)
        });
        let args = converted.collect::<Result<Vec<_>, _>>()?;
        for (index, check) in overload.compiled.iter().filter(|_| semantics == Semantics::Standard)
        {
            let text = args.get(*index).and_then(|arg| arg.constant()?.str());
            text.map(check).transpose().map_err(TypeError::new)?;
        }
        let ty = match overload.typed_by {
            Some(typing) => typing(&args)?,
            None => {
                let decimal = args.iter().map(Expr::ty).find(|ty| ty.is_decimal());
                bindings.instantiate(overload.returns, decimal.unwrap_or(&Type::Null))
            }
        };
        Ok((index, args, ty))
    }

    fn mismatch(&self, args: impl Iterator<Item = String>, semantics: Semantics) -> TypeError {
        let (name, args) = (self.name, args.collect::<Vec<_>>().join(", "));
        let overloads = self.overloads.iter().filter(|overload| overload.applies_to(semantics));
        let forms: Vec<_> =
            overloads.map(|o| format!("{name}({})", o.parameters().join(", "))).collect();
        TypeError::new(format!("function {name} does not accept ({args})"))
            .hint(format!("Use {}.", forms.join(" or ")))
    }
}

fn describe(arg: &Expr) -> String {
    match &arg.op {
        Op::Unit(_) => "UNIT".into(),
        Op::Lambda { types, .. } => {
            let types: Vec<_> = types.iter().map(Type::to_string).collect();
            format!("({}) => {}", types.join(", "), arg.ty())
        }
        _ => arg.ty().to_string(),
    }
}

impl Expr {
    /// A call to a scalar function, or to a table function, which gives the array of its rows.
    pub fn call(name: &str, args: Vec<Expr>, semantics: Semantics) -> Result<Self, TypeError> {
        let function = Function::named(name)?;
        if function.kind == Kind::Aggregate {
            return Err(TypeError::new(format!("aggregate {} is not allowed here", function.name)));
        }
        let contain = |arg: Expr| match arg.op {
            Op::Call { .. } => arg.contained(semantics),
            _ => arg,
        };
        let (overload, args, ty) =
            function.resolve(args.into_iter().map(contain).collect(), semantics)?;
        Ok(Self::new(Op::Call { name: function.name.into(), overload }, args, ty))
    }

    /// The overload that this expression calls, if it is a call.
    pub(crate) fn overload(&self) -> Option<&'static Overload> {
        let Op::Call { name, overload } = &self.op else { return None };
        Function::find(name)?.overloads.get(*overload)
    }
}
