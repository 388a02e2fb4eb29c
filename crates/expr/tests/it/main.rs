mod aggregates;
mod operators;
#[cfg(feature = "javascript")]
mod scripts;

use freshet_data::{Datum, Type};
use freshet_expr::{Conversion, write_text};
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn text(value: Datum<'_>, ty: &Type) -> String {
    let mut out = String::new();
    write_text(&mut out, value, ty, Conversion::Checked);
    out
}
