//! Logging in to a real broker, with SASL and TLS.

use std::{env, fs};

use crate::support::{Ran, Sandbox, kafka, unique};

const PASSWORD: &str = "open sesame";

struct Secured {
    sasl: String,
    mutual: String,
    certificates: String,
}

impl Secured {
    fn find() -> Option<Self> {
        kafka("SASL and TLS")?;
        let variable = |name| env::var(name).expect("`cargo xtask test` sets it with the broker");
        Some(Self {
            sasl: variable("FRESHET_TEST_KAFKA_SASL"),
            mutual: variable("FRESHET_TEST_KAFKA_MUTUAL"),
            certificates: variable("FRESHET_TEST_CERTIFICATES"),
        })
    }

    fn trusting(&self, name: &str) -> String {
        format!("ssl.truststore.type=PEM\nssl.truststore.location={}/{name}\n", self.certificates)
    }

    /// A PEM file as the value of a property, on continued lines.
    fn inline(&self, name: &str) -> String {
        let pem = fs::read_to_string(format!("{}/{name}", self.certificates)).unwrap();
        pem.trim().replace('\n', "\\\n  ")
    }
}

fn login(mechanism: &str, password: &str) -> String {
    format!(
        "security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\n\
         sasl.jaas.config=org.example.LoginModule required \\\n  \
         username=\"tester\" password=\"{password}\";\n"
    )
}

/// Writes a row in a transaction and reads it back. No secret may show, whatever comes of it.
fn round_trip(broker: &str, properties: &str) -> Ran {
    let name = unique("secured");
    let script = format!(
        "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='{name}', PARTITIONS=1, VALUE_FORMAT='JSON');
         INSERT INTO s VALUES (7); SHOW PROPERTIES; SELECT n FROM s;"
    );
    let flags = ["--kafka", broker, "--service-id", &name, "--config", "client", "--format", "csv"];
    let ran = Sandbox::new().write("client", properties).run(&script, &flags);
    for secret in ["sesame", "PRIVATE KEY"] {
        assert!(!ran.stdout.contains(secret) && !ran.stderr.contains(secret), "{ran:?}");
    }
    ran
}

#[track_caller]
fn works(ran: Ran) {
    assert!(ran.exits(0).stdout.ends_with("N\n7\n"), "{ran:?}");
}

#[test]
fn each_mechanism_logs_in() {
    let Some(broker) = Secured::find() else { return };
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let trust = broker.trusting("trusted.pem");
        works(round_trip(&broker.sasl, &(login(mechanism, PASSWORD) + &trust)));
    }
}

#[test]
fn a_client_certificate_logs_in_from_a_file_or_a_property() {
    let Some(broker) = Secured::find() else { return };
    let tls = "security.protocol=SSL\nssl.keystore.type=PEM\n";
    let store = format!("ssl.keystore.location={}/trusted-key.pem\n", broker.certificates);
    works(round_trip(&broker.mutual, &format!("{tls}{store}{}", broker.trusting("trusted.pem"))));

    let (certificate, key) = (broker.inline("trusted.pem"), broker.inline("trusted-key.pem"));
    let inline = format!(
        "{tls}ssl.truststore.certificates={certificate}\n\
         ssl.keystore.certificate.chain={certificate}\nssl.keystore.key={key}\n"
    );
    works(round_trip(&broker.mutual, &inline));
}

#[test]
fn a_wrong_password_is_named_as_the_cause() {
    let Some(broker) = Secured::find() else { return };
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let properties = login(mechanism, "shut sesame") + &broker.trusting("trusted.pem");
        round_trip(&broker.sasl, &properties).exits(1).says("check the user name, password");
    }
}

#[test]
fn a_broker_that_no_authority_vouches_for_is_refused() {
    let Some(broker) = Secured::find() else { return };
    for trust in [broker.trusting("stranger.pem"), String::new()] {
        let ran = round_trip(&broker.sasl, &(login("PLAIN", PASSWORD) + &trust));
        ran.exits(1).says("certificate verify failed").says("ssl.truststore.location");
    }
}

#[test]
fn a_broker_under_another_name_is_refused_unless_the_check_is_off() {
    let Some(broker) = Secured::find() else { return };
    let address = broker.sasl.replace("127.0.0.1", "localhost");
    let properties = login("PLAIN", PASSWORD) + &broker.trusting("trusted.pem");
    round_trip(&address, &properties).exits(1).says("certificate verify failed");
    works(round_trip(&address, &(properties + "ssl.endpoint.identification.algorithm=\n")));
}

#[test]
fn a_missing_client_certificate_or_protocol_is_explained() {
    let Some(broker) = Secured::find() else { return };
    let anonymous = format!("security.protocol=SSL\n{}", broker.trusting("trusted.pem"));
    round_trip(&broker.mutual, &anonymous).exits(1).says("ssl.keystore.location");
    round_trip(&broker.sasl, "").exits(1).says("security.protocol");
}

#[test]
fn unusable_settings_are_refused_before_any_connection() {
    let Some(broker) = Secured::find() else { return };
    let plain = login("PLAIN", PASSWORD);
    for (properties, cause) in [
        (login("GSSAPI", PASSWORD), "must be one of PLAIN, SCRAM-SHA-256"),
        (plain.replace("username", "user"), "gives no username"),
        (plain.replace("security.protocol=SASL_SSL", ""), "set 'security.protocol'"),
        (plain.clone() + &broker.trusting("absent.pem"), "cannot read"),
        (plain.clone() + &broker.trusting("properties"), "is not a PEM file"),
    ] {
        round_trip(&broker.sasl, &properties).exits(1).says(cause);
    }
}
