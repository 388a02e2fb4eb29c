//! The blobs whose sum is an arrangement.
//!
//! Saving every batch that the spine makes would write each row again at each merge. So a merged
//! batch takes the place of the blobs that it came from only if that costs little. Otherwise they
//! stay, until there are so many that the batch is worth writing at leisure.

use std::ops::Range;
use std::sync::Arc;

use crate::rows::Packed;
use crate::state::{Blob, Piece};

/// A batch of up to this size is always saved as it is.
const SMALL_BYTES: usize = 128 << 10;
const MOST_PIECES: usize = 32;

/// Some epochs, and the batch of their changes if there are any.
pub type Span = (Range<u64>, Option<Arc<Packed>>);

#[derive(Default)]
pub struct Cover {
    /// In the order of their epochs. Each lies within one of the spine's spans.
    parts: Vec<Part>,
    rewrite: Option<(Range<u64>, Arc<Blob>)>,
}

struct Part {
    epochs: Range<u64>,
    pieces: Vec<Piece<Arc<Blob>>>,
}

impl Cover {
    pub fn restored(epochs: Range<u64>, pieces: Vec<Piece<Arc<Blob>>>) -> Self {
        Self { parts: vec![Part { epochs, pieces }], rewrite: None }
    }

    fn within(&self, epochs: &Range<u64>) -> Range<usize> {
        self.parts.partition_point(|part| part.epochs.start < epochs.start)
            ..self.parts.partition_point(|part| part.epochs.end <= epochs.end)
    }

    fn pieces(&self, parts: Range<usize>) -> impl Iterator<Item = &Piece<Arc<Blob>>> {
        self.parts[parts].iter().flat_map(|part| &part.pieces)
    }

    fn replace(&mut self, epochs: Range<u64>, blob: Option<Arc<Blob>>) {
        self.rewrite.take_if(|(other, _)| other.start < epochs.end && epochs.start < other.end);
        let parts = self.within(&epochs);
        self.parts
            .splice(parts, [Part { epochs, pieces: blob.map(Piece::of).into_iter().collect() }]);
    }

    /// Must see the spine after each insertion, while the new batch is a span of its own.
    pub fn follow(&mut self, spans: &[Span]) {
        for (epochs, rows) in spans {
            let parts = self.within(epochs);
            if parts.len() != 1 {
                let unsaved =
                    self.pieces(parts.clone()).filter(|piece| piece.blob.location().is_none());
                let unsaved: usize = unsaved.map(|piece| piece.blob.size()).sum();
                if parts.is_empty()
                    || rows.as_ref().is_none_or(|rows| rows.size() <= unsaved.max(SMALL_BYTES))
                {
                    self.replace(epochs.clone(), rows.as_ref().map(Blob::of));
                }
            }
        }
    }

    /// The pieces to save now. A blob that is to be written at leisure is added to `rewrites` until
    /// it has been.
    pub fn save(&mut self, spans: &[Span], rewrites: &mut Vec<Arc<Blob>>) -> Vec<Piece<Arc<Blob>>> {
        if let Some((epochs, blob)) = self.rewrite.take_if(|(_, blob)| blob.location().is_some()) {
            self.replace(epochs, Some(blob));
        }
        if self.rewrite.is_none() {
            self.rewrite = spans.iter().find_map(|(epochs, rows)| {
                let sizes = || self.pieces(self.within(epochs)).map(|piece| piece.blob.size());
                let rows = rows.as_ref()?;
                let is_wasteful = sizes().count() > MOST_PIECES
                    || sizes().sum::<usize>() > 3 * rows.size() + SMALL_BYTES;
                is_wasteful.then(|| (epochs.clone(), Blob::of(rows)))
            });
        }
        rewrites.extend(self.rewrite.iter().map(|(_, blob)| Arc::clone(blob)));
        self.pieces(0..self.parts.len()).cloned().collect()
    }
}
