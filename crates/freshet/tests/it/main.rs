mod builder;
mod examples;
