//! Decoding and encoding of each format that holds several columns, on the same rows.

use std::hint::black_box;
use std::sync::Arc;

use anyhow::{Result, ensure};
use freshet_data::{Datum, Field, Packer, unpack};
use freshet_formats::registry::{EmbeddedRegistry, Registry, register_sink};
use freshet_formats::{Encoding, FileLayout, Format, decoder, encoder, file_header};

use super::nanoseconds_each;
use crate::options::Options;
use crate::report::{Cell, Table};
use crate::workloads::{scaled, shop};

/// The first is the baseline.
const FORMATS: [Format; 7] = [
    Format::Json,
    Format::JsonSr,
    Format::Avro,
    Format::Protobuf,
    Format::ProtobufNoSr,
    Format::Delimited,
    Format::Csv,
];

pub fn run(options: &Options) -> Result<Table> {
    let orders = shop::orders(scaled(200_000, options.scale), 1000);
    let mut packed = Vec::new();
    orders.visit(u64::MAX, |row, _| {
        Packer::row(&mut packed).extend(row.iter().copied());
        Ok(())
    })?;
    let datums: Vec<_> = unpack(&packed).collect();
    let rows: Vec<_> = datums.chunks(orders.fields.len()).collect();

    let columns = ["Format", "Bytes", "Decode ns", "Against JSON", "Encode ns", "Against JSON"];
    let mut table = Table::new("Formats, for each row", &columns);
    let mut baseline = None;
    for format in FORMATS {
        let cost = measure(format, &orders.fields, &rows)?;
        let json = *baseline.get_or_insert(cost);
        table.push([
            format.name().into(),
            Cell::Number(cost.bytes),
            Cell::Number(cost.decode),
            Cell::Ratio(cost.decode / json.decode),
            Cell::Number(cost.encode),
            Cell::Ratio(cost.encode / json.encode),
        ]);
    }
    Ok(table)
}

#[derive(Clone, Copy)]
struct Cost {
    bytes: f64,
    decode: f64,
    encode: f64,
}

fn measure(format: Format, fields: &[Field], rows: &[&[Datum<'_>]]) -> Result<Cost> {
    let registry: Arc<dyn Registry> = Arc::new(EmbeddedRegistry::default());
    let subject = format.needs_registry().then(|| "orders-value".to_owned());
    let encoding = Encoding { subject, ..Encoding::value(format, fields.to_vec()) };
    register_sink(&encoding, &*registry)?;

    let mut encoder = encoder(&encoding, Some(&registry))?;
    let (mut bytes, mut spans) = (Vec::new(), Vec::new());
    let encode = nanoseconds_each(rows.len() as u64, || {
        bytes.clear();
        spans.clear();
        for row in rows {
            let start = bytes.len();
            encoder.encode(row, &mut bytes)?;
            spans.push(start..bytes.len());
        }
        Ok(())
    })?;

    let wanted: Vec<_> = (0..fields.len()).collect();
    let mut decoder = if format == Format::Csv {
        let layout = FileLayout::detect(&encoding, &file_header(&encoding)?, false)?;
        layout.expect("a complete file has a layout").decoder(&wanted)?
    } else {
        decoder(&encoding, &wanted, Some(&registry))?
    };
    let mut decoded = Vec::new();
    let decode = nanoseconds_each(rows.len() as u64, || {
        decoded.clear();
        for span in &spans {
            decoder.decode(black_box(&bytes[span.clone()]), &mut Packer::row(&mut decoded))?;
        }
        Ok(())
    })?;
    let same = unpack(&decoded).eq(rows.iter().copied().flatten().copied());
    ensure!(same, "{format} does not read back what it wrote");
    Ok(Cost { bytes: bytes.len() as f64 / rows.len() as f64, decode, encode })
}
