mod builder;
mod examples;
mod joins;
mod process;
mod windows;
