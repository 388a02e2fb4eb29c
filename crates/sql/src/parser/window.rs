//! The `WINDOW` and `EMIT` clauses.

use freshet_plan::{Cadence, Emit, Millis, PaneMode};

use super::cursor::{Parser, syntax};
use crate::Result;
use crate::ast::{Extent, Spanned, Window, WindowKind};

const MODES: &[(&str, PaneMode)] = &[
    ("ACCUMULATING", PaneMode::Accumulating),
    ("DISCARDING", PaneMode::Discarding),
    ("RETRACTING", PaneMode::Retracting),
];

impl Parser<'_> {
    pub(super) fn window(&mut self) -> Result<Window> {
        // ksqlDB lets a window have a name, which nothing can refer to.
        if self.is_name(0) && self.is_name(1) && self.peek(2).is("(") {
            self.advance();
        }
        let kind = self.window_kind()?;
        let mut window =
            Window { kind, retention: None, grace: None, time_zone: None, offset: None };
        while self.eat(",") {
            let start = self.here();
            let repeated = if self.eat("RETENTION") {
                window.retention.replace(self.spanned(Self::duration)?).is_some()
            } else if self.begins("GRACE PERIOD")? {
                window.grace.replace(self.spanned(Self::duration)?).is_some()
            } else if self.begins("TIME ZONE")? {
                window.time_zone.replace(self.string()?).is_some()
            } else if self.eat("OFFSET") {
                window.offset.replace(self.spanned(Self::signed_duration)?).is_some()
            } else {
                return Err(self.expected("RETENTION, GRACE PERIOD, TIME ZONE or OFFSET"));
            };
            if repeated {
                return Err(syntax("the window has this option already", self.since(start)));
            }
        }
        self.close_list(")").map(|()| window)
    }

    fn window_kind(&mut self) -> Result<WindowKind> {
        if self.begins("TUMBLING ( SIZE")? {
            Ok(WindowKind::Tumbling { size: self.spanned(Self::extent)? })
        } else if self.begins("HOPPING ( SIZE")? {
            let size = self.spanned(Self::extent)?;
            if self.sees(")") {
                return Err(self.expected("ADVANCE BY"));
            }
            self.expect(", ADVANCE BY")?;
            Ok(WindowKind::Hopping { size, advance: self.spanned(Self::extent)? })
        } else if self.begins("SESSION (")? {
            Ok(WindowKind::Session { gap: self.spanned(Self::duration)? })
        } else if self.begins("SLIDING ( SIZE")? {
            Ok(WindowKind::Sliding { size: self.spanned(Self::extent)? })
        } else if self.begins("CUSTOM ( SIZE")? {
            let longest = self.spanned(Self::duration)?;
            self.expect(", ASSIGN")?;
            let assign = self.expr()?.into();
            let merge = self.after(", MERGE WHEN", Self::expr)?.map(Box::new);
            Ok(WindowKind::Custom { longest, assign, merge })
        } else {
            Err(self.expected("TUMBLING, HOPPING, SESSION, SLIDING or CUSTOM"))
        }
    }

    fn signed_duration(&mut self) -> Result<Millis> {
        let sign = if self.eat("-") { -1 } else { 1 };
        Ok(sign * self.duration()?)
    }

    pub(super) fn emit(&mut self) -> Result<Emit> {
        if let Some(emit) = self.eat_one_of(&[("CHANGES", Emit::Changes), ("FINAL", Emit::Final)]) {
            Ok(emit)
        } else if self.eat("EVERY") {
            Ok(Emit::Every { cadence: self.cadence()?, mode: self.pane_mode() })
        } else if self.begins("ON WATERMARK")? {
            let early = self.begins("EARLY EVERY")?.then(|| self.cadence()).transpose()?;
            let late = self.begins("LATE EVERY")?.then(|| self.cadence()).transpose()?;
            Ok(Emit::OnWatermark { early, late, mode: self.pane_mode() })
        } else {
            Err(self.expected("CHANGES, FINAL, EVERY or ON WATERMARK"))
        }
    }

    fn cadence(&mut self) -> Result<Cadence> {
        let Spanned { value, span } = self.spanned(Self::extent)?;
        match (value, value.millis()) {
            (Extent::Rows(rows @ 1..), _) => Ok(Cadence::Rows(rows)),
            (_, Some(millis @ 1..)) => Ok(Cadence::ProcessingTime(millis)),
            _ => Err(syntax("EVERY takes a number of rows or a fixed time, above zero", span)),
        }
    }

    fn pane_mode(&mut self) -> PaneMode {
        self.eat_one_of(MODES).unwrap_or(PaneMode::Accumulating)
    }
}
