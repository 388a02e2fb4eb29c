//! An estimate of the number of distinct values: HyperLogLog, read by Ertl's estimator, which needs
//! no correction for small counts.

use freshet_data::{Datum, Packer, Position, Type};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::column::Aggregate;
use crate::{Context, Outcome};

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// Up to this many registers in use are listed, in three bytes each. More take a byte for all.
const MAX_LISTED: usize = REGISTERS / 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Cardinality;

pub(super) enum Registers {
    /// Big-endian indexes with their ranks, in order.
    Listed(Vec<[u8; 3]>),
    Dense(Vec<u8>),
}

impl Default for Registers {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

impl Registers {
    fn raise(&mut self, index: u16, rank: u8) {
        let listed = match self {
            Self::Dense(ranks) => {
                return ranks[usize::from(index)] = rank.max(ranks[usize::from(index)]);
            }
            Self::Listed(listed) => listed,
        };
        let [high, low] = index.to_be_bytes();
        match listed.binary_search_by_key(&index, |entry| unlisted(entry).0) {
            Ok(at) => listed[at][2] = rank.max(listed[at][2]),
            Err(at) => listed.insert(at, [high, low, rank]),
        }
        if listed.len() > MAX_LISTED {
            let listed = std::mem::take(listed);
            *self = Self::Dense(vec![0; REGISTERS]);
            listed.iter().map(unlisted).for_each(|(index, rank)| self.raise(index, rank));
        }
    }
}

fn unlisted(&[high, low, rank]: &[u8; 3]) -> (u16, u8) {
    (u16::from_be_bytes([high, low]), rank)
}

/// The registers in use, with their ranks.
fn saved_registers(saved: Datum<'_>) -> impl Iterator<Item = (u16, u8)> {
    let (dense, listed): (&[u8], &[u8]) = match saved.bytes().unwrap_or_default() {
        bytes if bytes.len() == REGISTERS => (bytes, &[]),
        bytes => (&[], bytes),
    };
    let dense = (0..).zip(dense.iter().copied()).filter(|(_, rank)| *rank > 0);
    dense.chain(listed.as_chunks().0.iter().map(unlisted))
}

impl Aggregate for Cardinality {
    type State = Registers;

    fn is_retractable(&self) -> bool {
        false
    }

    fn update(&self, registers: &mut Registers, args: &[Datum<'_>], _: i64, _: &Position) {
        let hash = match args[0] {
            Datum::Null | Datum::Invalid(_) => return,
            Datum::Bool(value) => xxh3_64(&[value.into()]),
            Datum::Int(value) => xxh3_64(&value.to_le_bytes()),
            Datum::Double(value) if value.is_nan() => xxh3_64(&[]),
            Datum::Double(value) => xxh3_64(&(value + 0.0).to_le_bytes()),
            Datum::Decimal(value) => xxh3_64(value.as_bytes()),
            Datum::Str(value) => xxh3_64(value.as_bytes()),
            Datum::Bytes(value) => xxh3_64(value),
            Datum::List(value) => xxh3_64(value.as_bytes()),
        };
        let rank = (hash << INDEX_BITS).leading_zeros().min(u64::BITS - INDEX_BITS) + 1;
        registers.raise((hash >> (u64::BITS - INDEX_BITS)) as u16, rank as u8);
    }

    fn merge(&self, registers: &mut Registers, saved: Datum<'_>) {
        match (&mut *registers, saved) {
            (Registers::Dense(ranks), Datum::Bytes(other)) if other.len() == REGISTERS => {
                ranks.iter_mut().zip(other).for_each(|(rank, other)| *rank = (*rank).max(*other));
            }
            _ => saved_registers(saved).for_each(|(index, rank)| registers.raise(index, rank)),
        }
    }

    fn save(&self, registers: &Registers, out: &mut Packer<'_>) {
        out.bytes(match registers {
            Registers::Listed(listed) => listed.as_flattened(),
            Registers::Dense(ranks) => ranks,
        });
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, _: &'a Context) -> Outcome<'a> {
        let all = REGISTERS as f64;
        let (used, weight) = saved_registers(saved)
            .fold((0.0, 0.0), |(used, weight), (_, rank)| {
                (used + 1.0, weight + 1.0 / (1u64 << rank) as f64)
            });
        if used == 0.0 {
            return Ok(Datum::Int(0));
        }
        // The empty registers weigh σ(x) = x + Σ x^(2^k) 2^(k−1), where x is their share.
        let mut power = 1.0 - used / all;
        let mut sigma = power;
        for k in 0..2 * INDEX_BITS {
            power *= power;
            sigma += power * f64::from(1 << k);
        }
        let estimate = all * all / (2.0 * std::f64::consts::LN_2 * (weight + all * sigma));
        Ok(Datum::Int(estimate.round() as i64))
    }
}
