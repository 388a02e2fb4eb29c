//! Tests of the `freshet` binary, as a user runs it.

mod command_line;
mod docs;
mod kafka;
mod scripts;
mod support;
mod test_command;
