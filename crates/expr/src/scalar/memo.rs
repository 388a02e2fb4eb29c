//! Patterns, paths and zones, compiled once for each text that a call sees.

use std::cell::{Ref, RefCell};

use crate::EvalError;

/// A call's argument is nearly always a constant, or one of a few values.
const CAPACITY: usize = 32;

type Compiled<T> = Result<T, String>;

pub struct Memo<T> {
    compile: fn(&str) -> Compiled<T>,
    entries: RefCell<Vec<(Box<str>, Compiled<T>)>>,
}

impl<T> Memo<T> {
    pub fn new(compile: fn(&str) -> Compiled<T>) -> Self {
        Self { compile, entries: RefCell::default() }
    }

    /// The result must be dropped before the next call.
    pub fn get(&self, text: &str) -> Result<Ref<'_, T>, EvalError> {
        let known = self.entries.borrow().iter().position(|entry| *entry.0 == *text);
        let index = known.unwrap_or_else(|| {
            let mut entries = self.entries.borrow_mut();
            if entries.len() == CAPACITY {
                entries.clear();
            }
            entries.push((text.into(), (self.compile)(text)));
            entries.len() - 1
        });
        Ref::filter_map(self.entries.borrow(), |entries| entries[index].1.as_ref().ok())
            .map_err(|entries| EvalError::new(entries[index].1.as_ref().err().map_or("", |e| e)))
    }
}
