//! A worker's line to the coordinator.
//!
//! Within process 0 it is a plain channel. Worker 0 relays for the other processes, over timely's
//! own connections.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use serde::{Deserialize, Serialize};
use timely::Bincode;
use timely::communication::{Pull, Push};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::InputHandle;
use timely::dataflow::operators::Input;

use crate::runtime::process::{Mail, Process};
use crate::runtime::protocol::{Command, Report};

#[derive(Serialize, Deserialize)]
enum Relayed {
    Command(Arc<Command>),
    Report(Report),
}

pub struct Link {
    process: Arc<Process>,
    inbox: Receiver<Mail>,
    index: usize,
    peers: Vec<Box<dyn Push<Bincode<Relayed>>>>,
    relayed: Box<dyn Pull<Bincode<Relayed>>>,
    /// Timely wakes a worker only for the channels of a dataflow that is still open.
    _open: InputHandle<u64, CapacityContainerBuilder<Vec<()>>>,
}

impl Link {
    pub fn new(
        timely: &mut timely::worker::Worker,
        inbox: Receiver<Mail>,
        process: &Arc<Process>,
    ) -> Self {
        timely.dataflow(|scope| {
            let (open, _) = scope.new_input();
            let (peers, relayed) =
                scope.worker().allocate(scope.worker().new_identifier(), scope.addr());
            Self {
                process: Arc::clone(process),
                inbox,
                index: scope.index(),
                peers,
                relayed,
                _open: open,
            }
        })
    }

    /// Whether this worker must stay after a failure, to pass the news on.
    pub fn relays(&self) -> bool {
        self.process.processes() > 1
            && self.index.is_multiple_of(self.process.config.workers)
            && self.process.lines.why_cut().is_none()
    }

    pub fn next(&mut self) -> Option<Arc<Command>> {
        while let Ok(mail) = self.inbox.try_recv() {
            match mail {
                Mail::Report(report) => self.report(report),
                Mail::Command(command) => {
                    if self.index == 0 {
                        for peer in self.process.config.workers..self.peers.len() {
                            self.send(peer, Relayed::Command(Arc::clone(&command)));
                        }
                    }
                    return Some(command);
                }
            }
        }
        while let Some(message) = self.relayed.recv() {
            match message.payload {
                Relayed::Command(command) => return Some(command),
                Relayed::Report(report) => self.process.report(report),
            }
        }
        None
    }

    pub fn report(&mut self, report: Report) {
        if self.process.config.index == 0 {
            self.process.report(report)
        } else {
            self.send(0, Relayed::Report(report))
        }
    }

    fn send(&mut self, peer: usize, message: Relayed) {
        self.peers[peer].send(message.into());
        self.peers[peer].done();
    }
}
