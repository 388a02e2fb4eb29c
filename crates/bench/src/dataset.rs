//! Seeded inputs, and the files that hold them.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::Result;
use fastrand::Rng;
use freshet_connectors::file::FileSink;
use freshet_data::{Datum, Field, Packer, Type, unpack};
use freshet_formats::{Encoding, Format, file_header, line_encoder};
use freshet_plan::Kind;
use xxhash_rust::xxh3::xxh3_64;

use crate::options::directory;

/// Packs the row with this index, and returns its event time.
type Generator = Box<dyn Fn(u64, &mut Rng, &mut Packer<'_>) -> i64>;

pub struct Dataset {
    /// As queries name it.
    pub name: &'static str,
    pub kind: Kind,
    pub rows: u64,
    /// The first is the key, a `BIGINT`.
    pub fields: Vec<Field>,
    /// Declared beside the file or topic.
    pub properties: &'static [&'static str],
    generate: Generator,
}

impl Dataset {
    pub fn new(
        name: &'static str,
        kind: Kind,
        rows: u64,
        columns: &[(&str, Type)],
        generate: impl Fn(u64, &mut Rng, &mut Packer<'_>) -> i64 + 'static,
    ) -> Self {
        let fields = columns.iter().map(|(name, ty)| Field::new(*name, ty.clone())).collect();
        Self { name, kind, rows, fields, properties: &[], generate: Box::new(generate) }
    }

    /// Takes event time from the column `ts`, which is never a second out of order.
    pub fn timed(self) -> Self {
        Self { properties: &["TIMESTAMP='ts'", "WATERMARK_DELAY='1 SECONDS'"], ..self }
    }

    /// Visits the first `limit` rows, each with its event time.
    pub fn visit(
        &self,
        limit: u64,
        mut visit: impl FnMut(&[Datum<'_>], i64) -> Result<()>,
    ) -> Result<()> {
        let (mut rng, mut packed) = (Rng::with_seed(xxh3_64(self.name.as_bytes())), Vec::new());
        for index in 0..self.rows.min(limit) {
            packed.clear();
            let time = (self.generate)(index, &mut rng, &mut Packer::row(&mut packed));
            visit(&unpack(&packed).collect::<Vec<_>>(), time)?;
        }
        Ok(())
    }

    /// A file of the rows, which is generated unless an earlier run left it, and is read once so
    /// that no engine waits for the disk.
    pub fn file(&self, format: Format) -> Result<PathBuf> {
        let name = format!("{}-{}-{:08x}", self.name, self.rows, self.fingerprint()? as u32);
        let path = directory().join("data").join(name).with_extension(extension(format));
        if !path.exists() {
            eprintln!("  generating {}", path.display());
            let encoding = Encoding::value(format, self.fields.clone());
            let (mut encoder, mut line) = (line_encoder(&encoding)?, Vec::new());
            let mut file = FileSink::create(&path)?;
            file.write(&file_header(&encoding)?)?;
            self.visit(u64::MAX, |row, _| {
                line.clear();
                encoder.encode(row, &mut line)?;
                line.push(b'\n');
                Ok(file.write(&line)?)
            })?;
            file.finish()?;
        }
        io::copy(&mut File::open(&path)?, &mut io::sink())?;
        Ok(path)
    }

    /// Of the columns and the first rows, so that a changed generator does not find old files.
    fn fingerprint(&self) -> Result<u64> {
        let mut fingerprint = xxh3_64(format!("{:?}", self.fields).as_bytes());
        self.visit(1000, |row, _| {
            fingerprint = xxh3_64(format!("{fingerprint}{row:?}").as_bytes());
            Ok(())
        })?;
        Ok(fingerprint)
    }
}

pub fn extension(format: Format) -> &'static str {
    if format == Format::Csv { "csv" } else { "jsonl" }
}
