//! Failures of a log, sorted by what the caller can do about them.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request or a setting is wrong; trying again will not help.
    Invalid,
    UnknownTopic,
    TopicExists,
    /// The log did not answer; it may later.
    Unavailable,
    /// Records that a reader needs were purged or damaged, or their topic was deleted.
    DataLost,
    /// The transaction has failed: abort it, then send its records again.
    Abortable,
    /// Another writer has taken the transactional id: stop.
    Fenced,
    /// The reader or writer is of no more use. A commit that fails so may have taken effect: open
    /// a new writer, then read what was committed.
    Fatal,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(super) fn unknown_topic(topic: &str) -> Self {
        Self::new(ErrorKind::UnknownTopic, format!("topic '{topic}' does not exist"))
    }

    pub(super) fn topic_exists(topic: &str) -> Self {
        Self::new(ErrorKind::TopicExists, format!("topic '{topic}' already exists"))
    }

    pub(super) fn unknown_partition(topic: &str, partition: u32) -> Self {
        Self::new(ErrorKind::Invalid, format!("topic '{topic}' has no partition {partition}"))
    }

    pub(super) fn not_assigned(topic: &str, partition: u32) -> Self {
        let message = format!("this reader was not given partition {partition} of topic '{topic}'");
        Self::new(ErrorKind::Invalid, message)
    }

    pub(super) fn deleted(topic: &str) -> Self {
        let message = format!("topic '{topic}' was deleted or recreated while it was being read");
        Self::new(ErrorKind::DataLost, message)
    }

    pub(super) fn out_of_range(topic: &str, partition: u32, offset: u64) -> Self {
        let message = format!(
            "partition {partition} of topic '{topic}' no longer holds offset {offset}: \
             its records were purged, or the topic was recreated"
        );
        Self::new(ErrorKind::DataLost, message)
    }

    pub(super) fn fenced(id: &str) -> Self {
        Self::new(ErrorKind::Fenced, format!("another writer has taken transactional id '{id}'"))
    }
}
