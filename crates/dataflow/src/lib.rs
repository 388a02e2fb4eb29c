//! Plans lowered to timely and differential operators.
