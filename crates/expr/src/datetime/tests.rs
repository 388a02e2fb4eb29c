use super::calendar::{DAY, HOUR};
use super::*;

/// 2024-12-31T00:00:07.089Z, whose week belongs to the next year.
const INSTANT: i64 = 1_735_603_207_089;

fn format(pattern: &str, millis: i64, zone: &str) -> String {
    let mut text = String::new();
    let pattern = TimePattern::new(pattern).unwrap();
    pattern.format(millis, &Zone::new(zone).unwrap(), &mut text).unwrap();
    text
}

fn parse(pattern: &str, text: &str, leniency: Leniency) -> Result<String> {
    let millis = TimePattern::with_leniency(pattern, leniency)?.parse(text, &Zone::UTC)?;
    Ok(format("uuuu-MM-dd HH:mm:ss.SSS", millis, "UTC"))
}

/// The expected texts are those that OpenJDK 17 writes.
#[test]
fn letters_print_as_in_java() {
    let zones = "X XXX x Z ZZZZ O VV z zzzz";
    let pacific = "America/Los_Angeles";
    for (pattern, zone, text) in [
        ("G u yy QQQ M MMM MMMM MMMMM d DDD", "GMT", "AD 2024 24 Q4 12 Dec December D 31 366"),
        ("YYYY w W E EEEE e", pacific, "2025 1 5 Mon Monday 2"),
        ("a h K k H:m:s S SSSSSS A n", "GMT", "AM 12 0 24 0:0:7 0 089000 7089 89000000"),
        ("ppH 'o''clock' ''[ HH]", "Asia/Kolkata", " 5 o'clock ' 05"),
        (zones, "GMT", "Z Z +00 +0000 GMT GMT GMT GMT Greenwich Mean Time"),
        (zones, "-03:30", "-0330 -03:30 -0330 -0330 GMT-03:30 GMT-3:30 -03:30 -03:30 -03:30"),
        ("X VV z zzzz", pacific, "-08 America/Los_Angeles PST Pacific Standard Time"),
    ] {
        assert_eq!(format(pattern, INSTANT, zone), text);
    }
}

#[test]
fn what_is_printed_reads_back() {
    let patterns = [
        "yyyyMMddHHmmssSSSXXXXX",
        "EEE, d MMMM yyyy h:m:s.SSS a ZZZZ",
        "YYYY-ww-e A O",
        "uuuu.DDD kk:mm[:ss[.n]]xxxx'['VV']'",
    ];
    for pattern in patterns {
        for zone in ["UTC", "Europe/Berlin", "America/St_Johns", "GMT+5"] {
            for millis in (-400..400).map(|step| INSTANT + step * (61 * DAY + HOUR + 1_007)) {
                let text = format(pattern, millis, zone);
                let read = TimePattern::new(pattern).unwrap().parse(&text, &Zone::UTC);
                assert_eq!(read, Ok(millis), "{text}");
            }
        }
    }
}

#[test]
fn missing_fields_come_from_the_epoch() {
    for (pattern, text, read) in [
        ("MMM yyyy", "JAN 2022", "2022-01-01 00:00:00.000"),
        ("hh:mm", "12:30", "1970-01-01 00:30:00.000"),
        ("yy-MM-dd[ HH:mm]", "99-01-02", "2099-01-02 00:00:00.000"),
        ("yyyy-MM-dd HH z", "2018-05-11 14 PDT", "2018-05-11 21:00:00.000"),
        ("yyyy-MM-dd HH:mm", "2018-12-31 24:00", "2019-01-01 00:00:00.000"),
        ("yyyy-MM-dd HH:mm VV", "2024-03-31 02:30 Europe/Paris", "2024-03-31 01:30:00.000"),
    ] {
        assert_eq!(parse(pattern, text, Leniency::Strict).as_deref(), Ok(read));
    }
}

#[test]
fn leniency_decides_what_february_30_is() {
    let read = |leniency| parse("yyyy-MM-dd", "2023-02-30", leniency);
    assert!(read(Leniency::Strict).unwrap_err().contains("no day 30"));
    assert_eq!(read(Leniency::Clamp).unwrap(), "2023-02-28 00:00:00.000");
    assert_eq!(read(Leniency::Roll).unwrap(), "2023-03-02 00:00:00.000");
    assert_eq!(
        parse("yyyy-MM-dd", "99-13-1 on", Leniency::Roll).unwrap(),
        "2000-01-01 00:00:00.000"
    );
}

#[test]
fn bad_patterns_and_texts_are_errors() {
    for pattern in ["yyyy-MM-ddTHH", "'open", "]", "ddd", "#", &"[".repeat(100_000)] {
        assert!(TimePattern::new(pattern).is_err());
    }
    for text in ["", "2023-1-01", "2023-13-01", "2023-01-01 ", "999999999999999999-01-01", "é"] {
        assert!(parse("yyyy-MM-dd", text, Leniency::Clamp).is_err(), "{text}");
    }
    assert!(parse("E yyyy-MM-dd", "Mon 2024-12-31", Leniency::Clamp).is_err());
    assert!(TimePattern::new("HH").unwrap().format_date(0, &mut String::new()).is_err());
    assert!(
        TimePattern::new("yyyy").unwrap().format(i64::MAX, &Zone::UTC, &mut String::new()).is_err()
    );
    assert!(Zone::new("+19:00").is_err() && Zone::new("Mars/Olympus").is_err());
}
