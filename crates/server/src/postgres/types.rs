//! Postgres's types, and which of them stands for each of Freshet's.

use freshet_data::Type;

pub const BOOL: u32 = 16;
pub const BYTEA: u32 = 17;
pub const INT8: u32 = 20;
pub const INT4: u32 = 23;
pub const TEXT: u32 = 25;
pub const JSON: u32 = 114;
pub const FLOAT8: u32 = 701;
pub const DATE: u32 = 1082;
pub const TIME: u32 = 1083;
pub const TIMESTAMPTZ: u32 = 1184;
pub const NUMERIC: u32 = 1700;
pub const UUID: u32 = 2950;
pub const JSONB: u32 = 3802;

/// What Postgres adds to a type's modifier.
const MODIFIER_BASE: i32 = 4;

pub struct Builtin {
    pub oid: u32,
    pub array_oid: u32,
    pub name: &'static str,
    pub sql_name: &'static str,
    /// In bytes, or -1 if it varies.
    pub size: i16,
    /// What a parameter of this type is. [`Type::Null`] leaves that to its place.
    ty: Type,
}

const fn builtin(oids: [u32; 2], names: [&'static str; 2], size: i16, ty: Type) -> Builtin {
    Builtin { oid: oids[0], array_oid: oids[1], name: names[0], sql_name: names[1], size, ty }
}

pub static BUILTINS: &[Builtin] = &[
    builtin([BOOL, 1000], ["bool", "boolean"], 1, Type::Boolean),
    builtin([BYTEA, 1001], ["bytea", "bytea"], -1, Type::Bytes),
    builtin([19, 1003], ["name", "name"], 64, Type::String),
    builtin([INT8, 1016], ["int8", "bigint"], 8, Type::BigInt),
    builtin([21, 1005], ["int2", "smallint"], 2, Type::Int),
    builtin([INT4, 1007], ["int4", "integer"], 4, Type::Int),
    builtin([TEXT, 1009], ["text", "text"], -1, Type::String),
    builtin([26, 1028], ["oid", "oid"], 4, Type::BigInt),
    builtin([JSON, 199], ["json", "json"], -1, Type::Null),
    builtin([700, 1021], ["float4", "real"], 4, Type::Double),
    builtin([FLOAT8, 1022], ["float8", "double precision"], 8, Type::Double),
    builtin([1042, 1014], ["bpchar", "character"], -1, Type::String),
    builtin([1043, 1015], ["varchar", "character varying"], -1, Type::String),
    builtin([DATE, 1182], ["date", "date"], 4, Type::Date),
    builtin([TIME, 1183], ["time", "time without time zone"], 8, Type::Time),
    builtin([1114, 1115], ["timestamp", "timestamp without time zone"], 8, Type::Timestamp),
    builtin([TIMESTAMPTZ, 1185], ["timestamptz", "timestamp with time zone"], 8, Type::Timestamp),
    builtin([NUMERIC, 1231], ["numeric", "numeric"], -1, Type::AnyDecimal),
    builtin([UUID, 2951], ["uuid", "uuid"], 16, Type::String),
    builtin([JSONB, 3807], ["jsonb", "jsonb"], -1, Type::Null),
];

/// The type with this OID, or whose array has it.
pub fn find(oid: u32) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|known| known.oid == oid || known.array_oid == oid)
}

/// A map, a struct or an array of anything nested is JSON.
pub fn oid(ty: &Type) -> u32 {
    match ty {
        Type::Boolean => BOOL,
        Type::Int => INT4,
        Type::BigInt => INT8,
        Type::Double => FLOAT8,
        Type::Decimal { .. } | Type::AnyDecimal => NUMERIC,
        Type::Null | Type::String => TEXT,
        Type::Bytes => BYTEA,
        Type::Date => DATE,
        Type::Time => TIME,
        Type::Timestamp => TIMESTAMPTZ,
        Type::Array(item) if !item.is_nested() => find(oid(item)).map_or(JSON, |t| t.array_oid),
        Type::Array(_) | Type::Map(..) | Type::Struct(_) => JSON,
    }
}

/// The type of its items, if Postgres's clients see `ty` as an array.
pub fn item(ty: &Type) -> Option<&Type> {
    match ty {
        Type::Array(item) if !item.is_nested() => Some(item),
        _ => None,
    }
}

pub fn size(oid: u32) -> i16 {
    find(oid).filter(|known| known.oid == oid).map_or(-1, |known| known.size)
}

pub fn modifier(ty: &Type) -> i32 {
    match *item(ty).unwrap_or(ty) {
        Type::Decimal { precision, scale } => (precision << 16 | scale) as i32 + MODIFIER_BASE,
        _ => -1,
    }
}

/// As Postgres's `format_type` spells it.
pub fn sql_name(oid: u32, modifier: i32) -> Option<String> {
    let known = find(oid)?;
    let bounds = modifier.checked_sub(MODIFIER_BASE).filter(|b| *b > 0 && known.oid == NUMERIC);
    let bounds = bounds.map(|b| format!("({},{})", b >> 16, b & 0xffff)).unwrap_or_default();
    Some(format!("{}{bounds}{}", known.sql_name, if known.oid == oid { "" } else { "[]" }))
}

/// The type of a parameter that a client has declared, or [`Type::Null`].
pub fn declared(oid: u32) -> Type {
    match find(oid) {
        Some(known) if known.oid == oid => known.ty.clone(),
        Some(known) if known.ty != Type::Null => Type::array(known.ty.clone()),
        _ => Type::Null,
    }
}
