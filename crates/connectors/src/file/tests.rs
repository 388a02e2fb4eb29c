use std::fs;
use std::io::Write;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::{NamedTempFile, tempdir};

use super::*;

const CSV: Framing = Framing::Csv { delimiter: b',' };

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

fn open(path: impl AsRef<Path>) -> Input {
    Input::open(path.as_ref(), None).unwrap()
}

fn drain(
    splitter: &mut Splitter,
    input: &Input,
    framing: Framing,
    target: u64,
) -> Result<Vec<(u64, String)>, FileError> {
    let (mut records, mut buffer) = (Vec::new(), Vec::new());
    while let Some(chunk) = splitter.next_chunk(target)? {
        input.read_chunk(framing, chunk, &mut buffer, |offset, record| {
            records.push((offset, String::from_utf8_lossy(record).into_owned()));
        })?;
    }
    Ok(records)
}

fn records(input: &Input, framing: Framing, target: u64) -> Result<Vec<String>, FileError> {
    let mut splitter = Splitter::new(input.clone(), framing, 0, false);
    let records = drain(&mut splitter, input, framing, target)?;
    assert!(splitter.is_finished());
    Ok(records.into_iter().map(|(_, record)| record).collect())
}

fn json_records(text: &str) -> Result<Vec<String>, FileError> {
    let input = open(file(text));
    records(&input, Framing::detect(&input.head(false)?, None).unwrap(), 5)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
    })]

    #[test]
    fn records_do_not_depend_on_chunk_size(text in "[ab ,\"\\\\{}\\[\\]\r\n]{0,60}\\]", target in 1..20u64) {
        let input = open(file(&text));
        for framing in [Framing::Lines, Framing::JsonArray, Framing::JsonValues, CSV] {
            let read = |target| {
                drain(&mut Splitter::new(input.clone(), framing, 0, false), &input, framing, target)
            };
            prop_assert_eq!(read(target).unwrap(), read(1000).unwrap());
        }
    }

    #[test]
    fn quoted_cells_stay_in_their_rows(
        cells in prop::collection::vec("[a,\"\r\n]{0,5}", 0..8),
        target in 1..30u64,
    ) {
        let rows: Vec<_> =
            cells.iter().map(|cell| format!("5\" nail, \"{}\"", cell.replace('"', "\"\""))).collect();
        let input = open(file(rows.join("\r\n,\r\n")));
        prop_assert_eq!(records(&input, CSV, target).unwrap(), rows);
    }
}

#[test]
fn json_is_framed_by_how_it_starts() {
    let (one, pretty) = (r#"{"a":"}\""}"#, "{\n \"a\": [\n  {}\n ]\n}");
    assert_eq!(json_records(&format!("{one}\r\n\r\n{one}")).unwrap(), [one, one]);
    assert_eq!(json_records(&format!(" [{one},\n{pretty}]\n")).unwrap(), [one, pretty]);
    assert_eq!(json_records(&format!("{pretty}\n{pretty}")).unwrap(), [pretty, pretty]);
    assert_eq!(json_records(&format!("{one}{one}")).unwrap(), [one, one]);
    assert_eq!(json_records(&format!("{{\"a\":\n{one}\n")).unwrap(), ["{\"a\":", one]);
    let cut = json_records(&format!("[{one},{one}")).unwrap_err();
    assert!(matches!(cut.problem, Problem::UnclosedArray));
}

#[test]
fn packed_and_re_encoded_files_read_as_plain_ones() {
    let text = "이름\n김하늘\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&utf16).unwrap();
    let gzip = gzip.finish().unwrap();
    let zstd = zstd::encode_all(text.as_bytes(), 1).unwrap();
    let korean = encoding_rs::EUC_KR.encode(text).0.into_owned();
    for (bytes, charset) in
        [(&utf16, None), (&gzip, None), (&zstd, None), (&korean, Some("euc-kr"))]
    {
        let input = Input::open(file(bytes).path(), charset).unwrap();
        assert_eq!(records(&input, Framing::Lines, 4).unwrap(), ["이름", "김하늘"]);
    }
    for packed in [gzip, zstd] {
        assert!(records(&open(file(&packed[..packed.len() - 3])), Framing::Lines, 99).is_err());
    }
    let unknown = Input::open(file("").path(), Some("klingon")).err().unwrap();
    assert!(matches!(unknown.problem, Problem::UnknownEncoding(_)));
}

#[test]
fn a_growing_file_gives_whole_records_and_notices_rotation() {
    let mut log = file("a\nb");
    let input = open(&log);
    let mut splitter = Splitter::new(input.clone(), Framing::Lines, 0, true);
    assert_eq!(drain(&mut splitter, &input, Framing::Lines, 9).unwrap(), [(0, "a".into())]);
    log.write_all(b"c\nd").unwrap();
    assert_eq!(drain(&mut splitter, &input, Framing::Lines, 9).unwrap(), [(2, "bc".into())]);
    assert!(!splitter.is_finished());

    file("new\n").persist(log.path()).unwrap();
    assert_eq!(splitter.next_chunk(9).unwrap(), Some(5..6));
    assert!(matches!(splitter.next_chunk(9).unwrap_err().problem, Problem::Replaced));

    let mut splitter = Splitter::new(open(&log), Framing::Lines, 0, true);
    assert_eq!(splitter.next_chunk(9).unwrap(), Some(0..4));
    fs::write(&log, "written over\n").unwrap();
    assert!(matches!(splitter.next_chunk(9).unwrap_err().problem, Problem::Truncated));
}

#[test]
fn a_pipe_is_read_as_it_arrives() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let mut writer = fs::File::options().read(true).write(true).open(&path).unwrap();
    let mut splitter = Splitter::new(open(&path), Framing::Lines, 0, false);
    let mut next = || std::iter::repeat_with(|| splitter.next_chunk(99).unwrap()).flatten().next();
    writer.write_all(b"first\nla").unwrap();
    assert_eq!(next(), Some(0..6));
    writer.write_all(b"st").unwrap();
    drop(writer);
    assert_eq!(next(), Some(6..10));
    assert!(splitter.is_finished());
}

#[test]
fn an_endless_record_is_refused_with_its_line() {
    let endless = file("a\nb\n");
    endless.as_file().set_len(MAX_RECORD_BYTES * 2).unwrap();
    let error = records(&open(&endless), Framing::Lines, MAX_RECORD_BYTES).unwrap_err();
    assert!(matches!(error.problem, Problem::RecordTooLarge { line: 3 }));
}

#[test]
fn lines_are_found_in_any_order() {
    let mut index = LineIndex::new(open(file("123456789\n".repeat(30_000))));
    for offset in [250_000, 0, 9, 10, 65_536, 65_535, 131_080, 131_090, 299_999] {
        assert_eq!(index.line_of(offset).unwrap(), offset / 10 + 1);
    }
}

#[test]
fn a_glob_is_sorted_and_passes_over_unfinished_output() {
    let root = tempdir().unwrap();
    let directory = root.path().canonicalize().unwrap().join("[old]");
    let paths = ["a.csv", "b.csv", "c.csv"].map(|name| directory.join(name));
    let [a, mut b, abandoned] = paths.each_ref().map(|path| FileSink::create(path).unwrap());
    assert!(matches!(expand(&directory.join("*")).unwrap_err().problem, Problem::NoMatch));
    b.write(b"whole").unwrap();
    b.finish().unwrap();
    a.finish().unwrap();
    drop(abandoned);
    assert_eq!(expand(&directory.join("*")).unwrap(), paths[..2]);
    assert_eq!(fs::read(&paths[1]).unwrap(), b"whole");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
}
