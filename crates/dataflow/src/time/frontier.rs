//! Watermarks as timely frontiers.
//!
//! In a nested scope timestamped by (epoch, event time), each worker holds one capability on a
//! stream with no rows. When its inputs have left an epoch, it downgrades to the next epoch and
//! its own watermark. Once that stream's frontier has left the epoch too, its lowest event time
//! is the watermark, on every worker alike, and it can never go back.

use std::cell::Cell;
use std::rc::Rc;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Enter, Leave};
use timely::order::Product;
use timely::progress::frontier::MutableAntichain;

use super::{Clock, Mark};
use crate::lower::Lowering;
use crate::stage::{Edge, Parcel};

type Time = Product<u64, i64>;

fn has_left(frontier: &MutableAntichain<Time>, epoch: u64) -> bool {
    frontier.frontier().iter().all(|time| time.outer > epoch)
}

/// Agrees on the watermark of `inputs`, whose joint clock is `local`.
///
/// The returned edge carries nothing. An operator that has it as an input finds the epoch's mark in
/// `announced` when it ends the epoch; the operators that make `inputs` find the last epoch's.
pub fn agree<'s>(
    cx: &Lowering<'s, '_>,
    inputs: &[&Edge<'s>],
    local: Clock,
    announced: Rc<Cell<Mark>>,
) -> Edge<'s> {
    let first = Product::new(cx.first_epoch, i64::MIN);
    let resumed = Product::new(cx.first_epoch, announced.get().watermark);
    let stream = cx.scope.scoped::<Time, _, _>("EventTime", |scope| {
        // Outputs are made with no path from the inputs: capabilities alone set their frontiers.
        let mut announce = OperatorBuilder::new("Announce".into(), scope);
        let enter =
            |edge: &&Edge<'s>| announce.new_input(edge.stream.clone().enter(scope), Pipeline);
        let mut rows: Vec<_> = inputs.iter().map(enter).collect();
        let (_, watermarks) = announce.new_output_connection::<Vec<Parcel>, _>([]);
        let own = local.clone();
        announce.build(|mut capabilities| {
            let mut capability = capabilities.remove(0).delayed(&resumed);
            move |frontiers| {
                rows.iter_mut().for_each(|input| input.for_each(|_, parcels| parcels.clear()));
                let Product { outer: epoch, inner: watermark } = *capability.time();
                if frontiers.iter().all(|frontier| has_left(frontier, epoch)) {
                    let watermark = watermark.max(own.mark().settled_watermark());
                    capability.downgrade(&Product::new(epoch + 1, watermark));
                }
            }
        });

        let mut observe = OperatorBuilder::new("Observe".into(), scope);
        observe.new_input(watermarks, Pipeline);
        let (_, observed) = observe.new_output_connection::<Vec<Parcel>, _>([]);
        observe.build(|mut capabilities| {
            let mut capability = capabilities.remove(0).delayed(&first);
            move |frontiers| {
                let epoch = capability.time().outer;
                if has_left(&frontiers[0], epoch)
                    && let Some(watermark) = frontiers[0].frontier().iter().map(|t| t.inner).min()
                {
                    announced.set(Mark { watermark, ..local.mark() });
                    capability.downgrade(&Product::new(epoch + 1, i64::MIN));
                }
            }
        });
        observed.leave(cx.scope)
    });
    Edge { stream, routed: false }
}
