//! Runs of windows as the nodes of a binary tree.
//!
//! A slice of time counts in a run of neighbouring windows, perhaps thousands. That run is the
//! union of a few aligned nodes, and each window is the sum of the few nodes above it, so neither
//! adding a slice nor finishing a window costs more than the logarithm of the overlap.

use std::ops::{Range, RangeInclusive};

use crate::operators::aggregate::tally::Tally;

/// The 2^`level` windows from `index` × 2^`level` on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub level: i64,
    pub index: i64,
}

impl Node {
    pub fn first(self) -> i64 {
        self.index << self.level
    }

    pub fn last(self) -> i64 {
        ((self.index + 1) << self.level) - 1
    }

    /// The fewest nodes that make up the windows from `first` to `last`.
    pub fn cover(mut first: i64, last: i64) -> impl Iterator<Item = Node> {
        std::iter::from_fn(move || {
            let level = (last - first + 1).checked_ilog2()?.min(first.trailing_zeros()).into();
            let node = Node { level, index: first >> level };
            first = node.last() + 1;
            Some(node)
        })
    }
}

/// One key's nodes with their saved tallies.
#[derive(Default)]
pub struct Forest {
    nodes: Vec<(Node, Range<usize>)>,
    saved: Vec<u8>,
    /// The nodes above the window at hand: each one's last window, and its sum with those above.
    path: Vec<(i64, Range<usize>)>,
}

impl Forest {
    pub fn add(&mut self, node: Node, saved: &[u8]) {
        self.nodes.push((node, self.saved.len()..self.saved.len() + saved.len()));
        self.saved.extend_from_slice(saved);
    }

    /// Visits each of `windows` that has a node above it, in order, with the sum of those nodes.
    /// It leaves the forest empty.
    pub fn sweep(
        &mut self,
        windows: RangeInclusive<i64>,
        tally: &mut Tally,
        mut visit: impl FnMut(i64, &[u8], &mut Tally),
    ) {
        self.nodes.sort_unstable_by_key(|(node, _)| (node.first(), -node.level));
        let mut window = *windows.start();
        for next in 0..=self.nodes.len() {
            let node = self.nodes.get(next);
            let stop = node.map_or(i64::MAX, |(node, _)| node.first());
            while let Some((last, sum)) = self.path.last() {
                while window <= *last.min(windows.end()) && window < stop {
                    visit(window, &self.saved[sum.clone()], tally);
                    window += 1;
                }
                if *last >= stop {
                    break;
                }
                self.path.pop();
            }
            let Some((node, mut sum)) = node.cloned() else { break };
            window = window.max(stop);
            if let Some((_, above)) = self.path.last() {
                tally.reset(0);
                [above.clone(), sum].into_iter().for_each(|part| tally.merge(0, &self.saved[part]));
                let start = self.saved.len();
                tally.save(0, &mut self.saved);
                sum = start..self.saved.len();
            }
            self.path.push((node.last(), sum));
        }
        self.nodes.clear();
        self.saved.clear();
    }
}
