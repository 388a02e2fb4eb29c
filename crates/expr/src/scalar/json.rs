//! Functions of JSON held in strings.

use bumpalo::collections::{CollectIn, Vec as Items};
use freshet_data::{Datum, Type};

use super::arguments::{Arguments, array, count, joined, separated};
use super::json_text::{self, Json};
use super::memo::Memo;
use crate::Semantics::{Ksqldb, Standard};
use crate::eval::decimal_to_double;
use crate::function::Param::{Any, Array, Boolean, Int, Map, String as Text};
use crate::function::{Prepared, prepared};
use crate::{Context, Conversion, EvalError, Expr, Kind, Outcome, Overload, write_text};

functions! { Kind::Scalar, "JSON";
    /// The value at a path such as `$.a[0]["b c"]`: a string's contents, or else its JSON text.
    /// NULL if it is missing or null.
    EXTRACTJSONFIELD: r#"EXTRACTJSONFIELD('{"a": [1, "b"]}', '$.a[1]')"# => "b" [
        Overload::prepare(&[Text, Text], Text, |_| extract(Datum::Null)).only(Standard)
            .compiles(&[(1, |path| json_text::path(path).map(drop))]),
        Overload::prepare(&[Text, Text], Text, |_| extract(Datum::Str("null"))).only(Ksqldb),
    ]
    /// Whether text is JSON. FALSE for NULL.
    IS_JSON_STRING: "IS_JSON_STRING('[1, 2')" => "false" [
        Overload::eval(&[Text], Boolean, |a, _| {
            Ok(Datum::Bool(matches!(Json::parse(a.text(0)), Ok(Some(_)))))
        })
        .takes_nulls(),
    ]
    /// Whether a JSON array has an item of the same kind and value. FALSE for any other text.
    JSON_ARRAY_CONTAINS: "JSON_ARRAY_CONTAINS('[1, 2]', 2)" => "true" [
        Overload::eval(&[Text, Any], Boolean, contains).takes_nulls(),
    ]
    /// The number of items in a JSON array, or NULL for another kind of value.
    JSON_ARRAY_LENGTH: "JSON_ARRAY_LENGTH('[1, [2, 3]]')" => "2" [
        Overload::eval(&[Text], Int, |a, cx| {
            items(a.text(0), cx)?.map_or(Ok(Datum::Null), |items| count(items.len()))
        }),
    ]
    /// The JSON text of each item of a JSON array.
    JSON_ITEMS: r#"JSON_ITEMS('[1, "a"]')"# => r#"[1, "a"]"# [
        Overload::eval(&[Text], Array(&Text), each_item),
    ]
    /// The keys of a JSON object in their order, or NULL for another kind of value.
    JSON_KEYS: r#"JSON_KEYS('{"b": 1, "a": 2}')"# => "[b, a]" [
        Overload::eval(&[Text], Array(&Text), |a, cx| {
            let Some(members) = members(a.text(0), cx)? else { return Ok(Datum::Null) };
            array(cx, merged(&members, cx).iter().map(|member| Datum::Str(member.0)))
        }),
    ]
    /// A JSON object as a map to strings' contents and other values' JSON text, or NULL for
    /// another kind of value.
    JSON_RECORDS: r#"JSON_RECORDS('{"a": "x", "b": [1]}')"# => "{a=x, b=[1]}" [
        Overload::eval(&[Text], Map(&Text, &Text), records),
    ]
    /// Merges JSON objects, the last value of a key winning. If any argument is not an object,
    /// gives one array of the arrays' items and the other values.
    JSON_CONCAT: "JSON_CONCAT('[1]', '2')" => "[1,2]" [
        Overload::eval(&[Text, Text], Text, concat).variadic(),
    ]
    /// Any value as JSON, with keys sorted, times as text and bytes in base64.
    TO_JSON_STRING: "TO_JSON_STRING(MAP('a' := ARRAY[1, 2]))" => r#"{"a":[1,2]}"# [
        Overload::prepare(&[Any], Text, |call| to_json(call, Conversion::Checked))
            .takes_nulls()
            .only(Standard),
        Overload::prepare(&[Any], Text, |call| to_json(call, Conversion::Java))
            .takes_nulls()
            .only(Ksqldb),
    ]
}

type Member<'a> = (&'a str, Json<'a>);

fn items<'a>(text: &'a str, cx: &'a Context) -> Result<Option<Items<'a, Json<'a>>>, String> {
    Json::parse(text)?.map_or(Ok(None), |json| json.items(cx.arena()))
}

fn members<'a>(text: &'a str, cx: &'a Context) -> Result<Option<Items<'a, Member<'a>>>, String> {
    Json::parse(text)?.map_or(Ok(None), |json| json.members(cx.arena()))
}

/// Each key once, in the place of its first occurrence and with the value of its last.
fn merged<'a>(members: &[Member<'a>], cx: &'a Context) -> Items<'a, Member<'a>> {
    let mut places: Items<_> = (0..members.len()).collect_in(cx.arena());
    places.sort_unstable_by_key(|&place| (members[place].0, place));
    let runs = places.chunk_by(|&a, &b| members[a].0 == members[b].0);
    let mut ends: Items<_> = runs.map(|run| (run[0], run[run.len() - 1])).collect_in(cx.arena());
    ends.sort_unstable();
    ends.iter().map(|&(_, last)| members[last]).collect_in(cx.arena())
}

fn extract(json_null: Datum<'static>) -> Prepared {
    let paths = Memo::new(json_text::path);
    prepared(move |args, cx| {
        let mut found = Json::parse(args.text(0))?;
        for step in paths.get(args.text(1))?.iter() {
            found = found.map_or(Ok(None), |json| json.child(step, cx.arena()))?;
        }
        Ok(match found {
            None => Datum::Null,
            Some(json) if json.as_str() == "null" => json_null,
            Some(json) => Datum::Str(json.unquoted(cx.arena())?),
        })
    })
}

fn contains<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let is_wanted = |item: &Json<'a>| {
        let text = item.as_str();
        let fraction = || text.parse::<f64>().ok().filter(|_| text.contains(['.', 'e', 'E']));
        match args[1] {
            Datum::Null => text == "null",
            Datum::Bool(wanted) => text.parse() == Ok(wanted),
            Datum::Int(wanted) => text.parse() == Ok(wanted),
            Datum::Double(wanted) => fraction() == Some(wanted),
            Datum::Decimal(wanted) => fraction() == Some(decimal_to_double(&wanted.get())),
            Datum::Str(wanted) => item.string(cx.arena()) == Ok(Some(wanted)),
            _ => false,
        }
    };
    Ok(Datum::Bool(matches!(items(args.text(0), cx), Ok(Some(all)) if all.iter().any(is_wanted))))
}

fn each_item<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let Some(json) = Json::parse(args.text(0))? else { return Ok(Datum::Null) };
    let items =
        json.items(cx.arena())?.ok_or_else(|| EvalError::new("the JSON is not an array"))?;
    array(cx, items.iter().map(|item| Datum::Str(item.compact(cx.arena()))))
}

fn records<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let Some(members) = members(args.text(0), cx)? else { return Ok(Datum::Null) };
    cx.map(|out| {
        for (key, value) in members {
            out.extend([key, value.unquoted(cx.arena())?].map(Datum::Str));
        }
        Ok(())
    })
}

fn concat<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let arena = cx.arena();
    let (mut items, mut members) = (Items::new_in(arena), Some(Items::new_in(arena)));
    for text in args.iter().filter_map(|arg| arg.str()) {
        let Some(json) = Json::parse(text)? else { return Ok(Datum::Null) };
        members = members.zip(json.members(arena)?).map(|(mut all, more)| {
            all.extend(more);
            all
        });
        match json.items(arena)? {
            Some(inner) => items.extend(inner),
            None => items.push(json),
        }
    }
    let Some(members) = members else {
        let items = separated(items.iter().map(|item| item.compact(arena)), ",");
        return joined(cx, ["["].into_iter().chain(items).chain(["]"]));
    };
    cx.text(|out| {
        enclose(out, ['{', '}'], merged(&members, cx), |out, (key, value)| {
            quote(out, key, cx)?;
            out.extend([":", value.compact(arena)]);
            Ok(())
        })
    })
}

fn to_json(call: &Expr, conversion: Conversion) -> Prepared {
    let ty = call.args[0].ty().clone();
    prepared(move |args, cx| cx.text(|out| Writer { cx, conversion }.value(out, args[0], &ty)))
}

type Written = Result<(), EvalError>;

struct Writer<'a> {
    cx: &'a Context,
    conversion: Conversion,
}

impl Writer<'_> {
    fn value(&self, out: &mut String, value: Datum<'_>, ty: &Type) -> Written {
        match (value, ty) {
            (Datum::List(items), Type::Array(ty)) => {
                enclose(out, ['[', ']'], items.iter(), |out, item| self.value(out, item, ty))
            }
            (Datum::List(map), Type::Map(key_type, ty)) => {
                enclose(out, ['{', '}'], map.entries(), |out, (key, value)| {
                    self.quoted(out, key, key_type)?;
                    out.push(':');
                    self.value(out, value, ty)
                })
            }
            (Datum::List(values), Type::Struct(fields)) => {
                let mut fields: Items<_> =
                    fields.iter().zip(values.iter()).collect_in(self.cx.arena());
                fields.sort_unstable_by_key(|&(field, _)| &field.name);
                enclose(out, ['{', '}'], fields, |out, (field, value)| {
                    quote(out, &field.name, self.cx)?;
                    out.push(':');
                    self.value(out, value, &field.ty)
                })
            }
            (Datum::Str(_) | Datum::Bytes(_), _) => self.quoted(out, value, ty),
            (Datum::Int(_), _) if ty.is_temporal() => self.quoted(out, value, ty),
            (Datum::Double(number), _) if !number.is_finite() => self.quoted(out, value, ty),
            _ => {
                write_text(out, value, ty, self.conversion);
                Ok(())
            }
        }
    }

    fn quoted(&self, out: &mut String, value: Datum<'_>, ty: &Type) -> Written {
        let text = self.cx.text(|out| {
            write_text(out, value, ty, self.conversion);
            Ok(())
        })?;
        quote(out, [text].text(0), self.cx)
    }
}

fn quote(out: &mut String, text: &str, cx: &Context) -> Written {
    let json = cx.buffer(|out| serde_json::to_writer(out, text).map_err(EvalError::new))?;
    out.push_str(&String::from_utf8_lossy(json));
    Ok(())
}

fn enclose<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut String, T) -> Written,
) -> Written {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        write(out, item)?;
    }
    out.push(close);
    Ok(())
}
