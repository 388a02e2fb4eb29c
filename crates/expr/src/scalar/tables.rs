//! Table functions. Each evaluates to the array of its rows.

use freshet_data::Datum;

use super::arguments::Arguments;
use crate::function::Param::{Array, T};
use crate::{Context, Kind, Outcome, Overload};

const MAX_CUBE_ITEMS: usize = 20;

functions! { Kind::Table, "Table functions";
    /// A row for each item of an array.
    EXPLODE: "EXPLODE(ARRAY[1, 2])" => "[1, 2]" [
        Overload::eval(&[Array(&T)], Array(&T), |a, _| Ok(a[0])),
    ]
    /// A row for each distinct way of replacing items with NULL, in an array of at most 20.
    CUBE_EXPLODE: "CUBE_EXPLODE(ARRAY[1, 2])" => "[[null, null], [null, 2], [1, null], [1, 2]]" [
        Overload::eval(&[Array(&T)], Array(&Array(&T)), cube),
    ]
}

fn cube<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let items = args.list(0);
    if items.iter().count() > MAX_CUBE_ITEMS {
        return Err(format!("CUBE_EXPLODE takes at most {MAX_CUBE_ITEMS} items").into());
    }
    let present = items.iter().filter(|item| !item.is_null()).count();
    cx.list(|out| {
        // Each item that is not NULL has a bit in `kept`, the last item the lowest.
        (0..1u32 << present).try_for_each(|kept| {
            let mut bit = present;
            let masked = items.iter().map(|item| {
                bit -= usize::from(!item.is_null());
                if kept >> bit & 1 == 1 { item } else { Datum::Null }
            });
            out.list(|row| row.extend(masked));
            cx.check_size(out.mark())
        })
    })
}
