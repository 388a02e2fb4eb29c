//! Parser, catalog, binder and optimizer.
