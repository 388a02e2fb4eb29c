//! The scalar and table functions, a family to a file.

mod samples;

use crate::Function;

pub(crate) const FAMILIES: &[&[Function]] = &[samples::FUNCTIONS];
