use freshet_data::{Datum, Type};

use super::*;
use crate::{DateOrder, DecimalSeparator, FileLayout, Format, file_header, infer_file_columns};

fn csv(columns: &[(&str, Type)]) -> Encoding {
    Encoding::value(Format::Csv, fields(columns))
}

/// The rows of a file that has one on each line, with `; ` between them.
fn read(encoding: &Encoding, file: impl AsRef<[u8]>) -> String {
    let file = file.as_ref();
    let layout = match FileLayout::detect(encoding, file, false) {
        Ok(layout) => layout.unwrap(),
        Err(error) => return format!("!{error}"),
    };
    let mut decoder = layout.decoder(&all(encoding)).unwrap();
    let lines = file[layout.data_offset as usize..].split_inclusive(|&byte| byte == b'\n');
    lines.map(|line| show(&mut *decoder, &encoding.fields, line)).collect::<Vec<_>>().join("; ")
}

#[test]
fn untidy_files_read_as_the_clean_one() {
    let encoding = csv(&[("ORDER_ID", Type::Int), ("이름", Type::String), ("PRICE", MONEY)]);
    for file in [
        "ORDER_ID,이름,PRICE\n1,김 하늘,1234.50\n",
        "\u{feff}price\tnote\t이름\torderId\r\n1,234.50\t5\" nail\t김 하늘\t1.0\r\n",
        "Price;;\n;;\n\"Report\" of May\nOrder ID;이름;Price;\n1;김 하늘;1.234,50 €;\n",
        " order_id | 이름 | \"price\" \n 1 |  \"김 하늘\" | $1234.5 ",
    ] {
        check(&read(&encoding, file), "1 \"김 하늘\" 1234.50");
    }
    for (file, fault) in [
        (&b"order_id,\xc0\xcc\xb8\xa7,price\n"[..], "!ENCODING"),
        (
            "order_id,이름,prize\n".as_bytes(),
            "!no column PRICE; the nearest name there is \"prize\"",
        ),
        ("order_id,이름,price,Price\n".as_bytes(), "!cells 3 and 4"),
        ("order_id,이름,price\n1,a,1,5".as_bytes(), "!4 cells, but the header has 3"),
    ] {
        check(&read(&encoding, file), fault);
    }
}

#[test]
fn cells_are_read_in_their_usual_spellings() {
    let (day, moment) = ("\"2026-03-04\"", "\"2026-03-04T13:05:00.000\"");
    let dates = [
        "2026/3/4",
        "20260304",
        "2026. 3. 4.",
        "2026년 3월 4일",
        "04-Mar-26",
        "Wed, March 4th, 2026",
    ];
    let moments = [
        "2026-03-04T22:05+09:00",
        "4 Mar 2026 1:05 PM",
        "2026. 3. 4. 오후 1:05:00",
        "1772629500000",
    ];
    let others = [
        (Type::Boolean, "Yes", "true"),
        (Type::Int, "N/A", "null"),
        (Type::String, "N/A", "\"N/A\""),
        (Type::Int, "(1 234)", "-1234"),
        (Type::Int, "₩12,34,567", "1234567"),
        (Type::Int, "1.10", "!whole"),
        (Type::BigInt, "1.23457E+15", "!whole"),
        (Type::Double, "1,5E3", "1500.0"),
        (Type::Double, "12%", "!not a number"),
        (Type::Double, "1,234", "!DECIMAL_SEPARATOR='.'"),
        (Type::Date, "03/04/2026", "!DATE_ORDER='DMY'"),
        (Type::Date, "2026-02-30", "!not a date"),
        (Type::Date, "46085", "!bare number"),
        (Type::Time, "12:30:01.25 am", "\"00:30:01.250\""),
        (Type::array(Type::Int), "[1, 2]", "[1,2]"),
    ];
    let dates = dates.map(|cell| (Type::Date, cell, day));
    let moments = moments.map(|cell| (Type::Timestamp, cell, moment));
    for (ty, cell, expected) in dates.into_iter().chain(moments).chain(others) {
        check(&read(&csv(&[("V", ty)]), format!("v\n\"{cell}\"")), expected);
    }
}

#[test]
fn other_rows_or_a_setting_settle_what_is_ambiguous() {
    let encoding = csv(&[("D", Type::Date), ("N", Type::Double)]);
    let file = "d;n\n03/04/2026;1.234\n";
    check(&read(&encoding, file), "!DECIMAL_SEPARATOR");
    let settled = read(&encoding, format!("{file}25/04/2026;0,5"));
    check(&settled, "\"2026-04-03\" 1234.0; \"2026-04-25\" 0.5");
    let stated = Encoding {
        date_order: Some(DateOrder::Mdy),
        decimal_separator: Some(DecimalSeparator::Point),
        ..encoding
    };
    check(&read(&stated, file), "\"2026-03-04\" 1.234");
    check(&read(&stated, "d;n\n25/04/2026;1"), "!DATE_ORDER");
}

#[test]
fn a_growing_file_is_awaited_until_its_header_is_whole() {
    let encoding = csv(&[("A", Type::Int), ("B", Type::Int)]);
    let offset = |head: &str| {
        FileLayout::detect(&encoding, head.as_bytes(), true).map(|it| it.map(|it| it.data_offset))
    };
    for head in ["", "Title\n", "Title\na,b"] {
        assert_eq!(offset(head), Ok(None));
    }
    assert_eq!(offset("Title\na,b\n"), Ok(Some(10)));
    assert!(offset("a,c\n1,2\n").is_err());
}

#[test]
fn written_text_is_never_a_formula() {
    let encoding =
        csv(&[("=A", Type::String), ("B", Type::String), ("C", Type::Int), ("D", Type::Date)]);
    assert_eq!(file_header(&encoding).unwrap(), b"'=A,B,C,D\n");
    let row = [Datum::Str("-1+2"), Datum::Str("a;=1"), Datum::Int(-1), Datum::Int(0)];
    assert_eq!(encode(&encoding, &row).unwrap(), b"'-1+2,\"a;=1\",-1,1970-01-01");
}

#[test]
fn columns_are_inferred_from_a_sample() {
    let infer = |format, head: &str| {
        let columns = infer_file_columns(&Encoding::value(format, Vec::new()), head.as_bytes());
        columns
            .unwrap()
            .iter()
            .map(|it| it.to_string().replace('`', ""))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let table =
        "Sales, May\n\nOrder ID;zip;price;day;ok\n1;02134;1,5;3.4.2026;TRUE\n2;9;2;;false\n";
    assert_eq!(
        infer(Format::Csv, table),
        "ORDER_ID BIGINT, ZIP STRING, PRICE DECIMAL, DAY DATE, OK BOOLEAN"
    );
    assert_eq!(infer(Format::Csv, "land,2025\nPeru,7\n"), "LAND STRING, 2025 BIGINT");
    assert_eq!(infer(Format::Csv, "name\n\"Kim, H\"\n"), "NAME STRING");
    let (first, second) = (r#"{"n":1,"at":{"d":"2026-03-04"}}"#, r#"{"n":1.5,"tags":[null,"a"]}"#);
    for head in [format!("{first}\nnot JSON\n{second}\n"), format!("[{first},\n {second},{{\"cut")]
    {
        assert_eq!(infer(Format::Json, &head), "N DECIMAL, AT STRUCT<D DATE>, TAGS ARRAY<STRING>");
    }
}
