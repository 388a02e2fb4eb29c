//! The client against `tests/mock_registry.py`, which needs Python. The TLS test needs OpenSSL.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::*;
use crate::EncodeError;

struct Mock {
    process: Child,
    url: String,
}

impl Mock {
    fn start(arguments: &[&str]) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/mock_registry.py");
        let mut python = Command::new("python3");
        python.arg(script).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = python.spawn().expect("the mock registry needs python3");
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }

    fn force_status(&self, status: u16) {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        agent.put(format!("{}/mock/status/{status}", self.url)).send_empty().unwrap();
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.process.wait().unwrap();
    }
}

fn configure(url: &str, settings: &[(&str, &str)]) -> Result<Option<HttpRegistry>, RegistryError> {
    HttpRegistry::from_settings(&|name| {
        let name = name.strip_prefix("ksql.schema.registry.")?;
        settings.iter().chain(&[("url", url)]).find(|own| own.0 == name).map(|own| own.1.into())
    })
}

fn client(url: &str, settings: &[(&str, &str)]) -> Arc<dyn Registry> {
    Arc::new(configure(url, settings).unwrap().unwrap())
}

#[test]
fn subjects_are_registered_read_and_deleted() {
    let mock = Mock::start(&[]);
    let registry = client(&mock.url, &[]);
    let references = vec![Reference { name: "a.proto".into(), subject: "a".into(), version: 1 }];
    let schema = Schema { kind: SchemaKind::Protobuf, text: "message M {}".into(), references };
    let subject = "odd/name? é";
    assert_eq!(registry.version(subject, None), Ok(None));
    assert_eq!(registry.register(subject, &schema), Ok(1));
    let first = Version { id: 1, version: 1, schema: schema.clone() };
    assert_eq!(registry.version(subject, Some(1)), Ok(Some(first)));
    assert_eq!(registry.version(subject, Some(2)), Ok(None));
    assert_eq!([(); 2].map(|()| registry.delete_subject(subject)), [Ok(()), Ok(())]);
    assert_eq!(registry.version(subject, None), Ok(None));
    assert_eq!(registry.schema(1), Ok(Some(schema.clone())));
    mock.force_status(409);
    assert_eq!(registry.schema(1), Ok(Some(schema.clone())), "an id is cached");
    assert!(matches!(registry.register(subject, &schema), Err(RegistryError::Refused(_))));
}

#[test]
fn an_outage_makes_no_record_bad() {
    let mock = Mock::start(&[]);
    let (registry, encoding) =
        (client(&mock.url, &[]), encoding(Format::Avro, &[("N", Type::Int)]));
    let bytes = encode(&encoding, &registry, &[Datum::Int(5)]);
    let mut decoder = crate::decoder(&encoding, &[0], Some(&registry)).unwrap();
    let mut encoder = crate::encoder(&encoding, Some(&registry)).unwrap();
    let mut read = |bytes: &[u8]| decoder.decode(bytes, &mut Packer::row(&mut Vec::new()));
    for status in [500, 503, 429, 401, 403, 404, 302, 200] {
        mock.force_status(status);
        assert!(matches!(read(&bytes), Err(DecodeError::Unavailable(_))), "{status}");
        let written = encoder.encode(&[Datum::Null], &mut Vec::new());
        assert!(matches!(written, Err(EncodeError::Unavailable(_))), "{status}");
    }
    mock.force_status(0);
    assert_eq!(read(&bytes), Ok(()));
    assert!(matches!(read(b"\0\0\0\0\x09\0"), Err(DecodeError::Malformed(_))));
    drop(mock);
    assert!(matches!(read(b"\0\0\0\0\x09\0"), Err(DecodeError::Unavailable(_))));
    assert_eq!(read(&bytes), Ok(()));
}

#[test]
fn another_url_takes_over() {
    let (down, up) = (Mock::start(&[]), Mock::start(&[]));
    down.force_status(503);
    assert_eq!(client(&format!("{}, {}/", down.url, up.url), &[]).schema(1), Ok(None));
}

#[test]
fn a_silent_server_times_out() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let timeouts = [("http.connect.timeout.ms", "50"), ("http.read.timeout.ms", "50")];
    let registry = client(&format!("http://{}", listener.local_addr().unwrap()), &timeouts);
    assert!(registry.schema(1).unwrap_err().to_string().contains("timeout"));
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let basic = Mock::start(&["--authorization", "Basic YW5uOnBAc3M="]);
    let bearer = Mock::start(&["--authorization", "Bearer sesame"]);
    let with_user = |user: &str| basic.url.replace("//", &format!("//{user}@"));
    assert_eq!(client(&basic.url, &[("basic.auth.user.info", "ann:p@ss")]).schema(1), Ok(None));
    assert_eq!(client(&with_user("ann:p%40ss"), &[]).schema(1), Ok(None));
    assert_eq!(client(&bearer.url, &[("bearer.auth.token", "sesame")]).schema(1), Ok(None));
    for error in [
        client(&with_user("ann:hunter2"), &[]).schema(1).err(),
        client(&bearer.url, &[("bearer.auth.token", "hunter2")]).schema(1).err(),
        configure(&bearer.url, &[("bearer.auth.token", "hunter2\n!")]).err(),
        configure(&with_user("ann:hunter2").replace("http", "ftp"), &[]).err(),
    ] {
        assert!(!error.unwrap().to_string().contains("hunter2"));
    }
}

#[test]
fn a_private_certificate_needs_the_trust_store() {
    let directory = tempfile::tempdir().unwrap();
    let pem = directory.path().join("server.pem");
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj \
        /CN=mock -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let made = Command::new("openssl").args(request.split(' ')).output().expect("needs openssl");
    std::fs::write(&pem, made.stdout).unwrap();
    let pem = pem.to_str().unwrap();
    let mock = Mock::start(&["--tls", pem]);
    assert!(client(&mock.url, &[]).schema(1).unwrap_err().to_string().contains("certificate"));
    assert_eq!(client(&mock.url, &[("ssl.truststore.location", pem)]).schema(1), Ok(None));
}
