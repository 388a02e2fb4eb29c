//! Query plans as plain data.
