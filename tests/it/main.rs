//! Tests of the `freshet` binary, as a user runs it.

mod command_line;
mod console;
mod custom_time;
mod docs;
mod files;
mod functions;
mod kafka;
mod mistakes;
mod oracle;
mod postgres;
mod recovery;
mod rest;
mod rest_clients;
mod rest_guards;
mod rest_support;
mod scripts;
mod security;
mod semantics;
mod shell;
mod stored;
mod support;
mod test_command;
