//! The values of the records that a process has read in the present epoch, so that a row which is
//! set aside can be logged with all of its record, and not only the columns that were decoded.

use freshet_data::Position;

#[derive(Default)]
pub struct Recent {
    epoch: u64,
    runs: Vec<Run>,
}

/// Records of one partition, in order.
#[derive(Default)]
pub struct Run {
    source: u32,
    partition: u32,
    /// Each record's offset, and where its value starts.
    records: Vec<(u64, usize)>,
    values: Vec<u8>,
}

impl Run {
    pub fn new(source: u32, partition: u32) -> Self {
        Self { source, partition, ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, offset: u64, value: &[u8]) {
        self.records.push((offset, self.values.len()));
        self.values.extend_from_slice(value);
    }

    fn find(&self, offset: u64) -> Option<&[u8]> {
        let index = self.records.binary_search_by_key(&offset, |record| record.0).ok()?;
        let end = self.records.get(index + 1).map_or(self.values.len(), |next| next.1);
        Some(&self.values[self.records[index].1..end])
    }
}

impl Recent {
    pub fn add(&mut self, epoch: u64, run: Run) {
        if self.epoch != epoch {
            *self = Self { epoch, runs: Vec::new() };
        }
        self.runs.push(run);
    }

    pub fn find(&self, position: &Position) -> Option<Vec<u8>> {
        let runs = self.runs.iter();
        let mut runs =
            runs.filter(|run| (run.source, run.partition) == (position.source, position.partition));
        runs.find_map(|run| run.find(position.offset)).map(Vec::from)
    }
}
