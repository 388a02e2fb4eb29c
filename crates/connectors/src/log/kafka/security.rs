//! The Java client's settings for SASL and TLS, in librdkafka's terms.
//!
//! No message quotes a value, other than the path of a store.

use std::collections::BTreeMap;
use std::fs;

use crate::log::{Error, ErrorKind, Result};

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

struct Settings(BTreeMap<String, String>);

/// Settings that librdkafka knows pass unchanged.
pub fn translate(user: &[(String, String)]) -> Result<Vec<(String, String)>> {
    let mut settings = Settings(user.iter().cloned().collect());
    settings.login()?;
    settings.trust_store()?;
    settings.key_store()?;
    settings.handshake()?;
    Ok(settings.0.into_iter().collect())
}

impl Settings {
    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    fn protocol_has(&self, part: &str) -> bool {
        self.0.get("security.protocol").is_some_and(|value| value.to_uppercase().contains(part))
    }

    fn login(&mut self) -> Result<()> {
        if let Some(entry) = self.0.remove("sasl.jaas.config") {
            for name in ["username", "password"] {
                let value = jaas_option(&entry, name).ok_or_else(|| {
                    invalid(format!(
                        "'sasl.jaas.config' gives no {name}; write it as \
                         …LoginModule required username=\"…\" password=\"…\";"
                    ))
                })?;
                self.set(&format!("sasl.{name}"), value);
            }
        }
        let has_login = ["sasl.username", "sasl.password"].map(|name| self.0.contains_key(name));
        if has_login.contains(&true) && !self.0.contains_key("security.protocol") {
            return Err(invalid("to log in to Kafka, set 'security.protocol' to SASL_SSL"));
        }
        if !self.protocol_has("SASL") {
            return Ok(());
        }
        let given = self.0.remove("sasl.mechanisms").or(self.0.remove("sasl.mechanism"));
        let given = given.unwrap_or_default().to_uppercase();
        if !MECHANISMS.contains(&&*given) {
            let known = MECHANISMS.join(", ");
            return Err(invalid(format!("'sasl.mechanism' must be one of {known}")));
        }
        if has_login.contains(&false) {
            return Err(invalid("Kafka's user name and password must be in 'sasl.jaas.config'"));
        }
        self.set("sasl.mechanism", given);
        Ok(())
    }

    fn trust_store(&mut self) -> Result<()> {
        // A PEM file needs neither.
        self.0.remove("ssl.truststore.type");
        self.0.remove("ssl.truststore.password");
        if let Some(path) = self.0.remove("ssl.truststore.location") {
            if !is_pem("ssl.truststore.location", &path)? {
                return Err(invalid(format!(
                    "the trust store {path} is not a PEM file; make one with \
                     `keytool -list -rfc -keystore {path} > trusted.pem`"
                )));
            }
            self.set("ssl.ca.location", path);
        }
        self.rename_pem("ssl.truststore.certificates", "ssl.ca.pem");
        if !self.0.keys().any(|name| name.starts_with("ssl.ca.")) {
            // The OpenSSL that is linked in does not know where this system keeps its authorities.
            self.set("ssl.ca.location", "probe");
        }
        Ok(())
    }

    fn key_store(&mut self) -> Result<()> {
        let kind = self.0.remove("ssl.keystore.type").unwrap_or_default();
        self.rename_pem("ssl.keystore.key", "ssl.key.pem");
        self.rename_pem("ssl.keystore.certificate.chain", "ssl.certificate.pem");
        let Some(path) = self.0.get("ssl.keystore.location").cloned() else { return Ok(()) };
        if is_pem("ssl.keystore.location", &path)? {
            self.0.remove("ssl.keystore.location");
            self.set("ssl.key.location", &path);
            self.set("ssl.certificate.location", path);
        } else if kind.eq_ignore_ascii_case("JKS") {
            return Err(invalid(format!(
                "the key store {path} must be PEM or PKCS12; convert it with `keytool \
                 -importkeystore -srckeystore {path} -destkeystore keys.p12 -deststoretype PKCS12`"
            )));
        }
        Ok(())
    }

    fn handshake(&mut self) -> Result<()> {
        if let Some(check) = self.0.get_mut("ssl.endpoint.identification.algorithm")
            && check.is_empty()
        {
            "none".clone_into(check);
        }
        // The client always offers TLS 1.2 and 1.3, as Java's does by default.
        self.0.remove("ssl.protocol");
        match self.0.remove("ssl.enabled.protocols") {
            Some(versions) if !versions.contains("TLSv1.2") => Err(invalid(
                "'ssl.enabled.protocols' cannot rule out TLSv1.2; let the broker do so",
            )),
            _ => Ok(()),
        }
    }

    /// A properties file joins continued lines, and OpenSSL wants them apart.
    fn rename_pem(&mut self, java: &str, native: &str) {
        if let Some(text) = self.0.remove(java) {
            let line = |part: &str| match part.starts_with("BEGIN ") || part.starts_with("END ") {
                true => format!("-----{part}-----\n"),
                false => part.split_whitespace().map(|word| format!("{word}\n")).collect(),
            };
            self.set(native, text.split("-----").map(line).collect::<String>());
        }
    }
}

/// Why a client could not start or connect, with the setting to look at.
pub fn explain(cause: &str) -> String {
    const REMEDIES: [(&str, &str); 9] = [
        ("mac verify failure", "check 'ssl.keystore.password'"),
        (
            "ssl.key.",
            "the key store needs a private key and, if that is encrypted, 'ssl.key.password'",
        ),
        ("SASL authentication error", "check the user name, password and 'sasl.mechanism'"),
        (
            "certificate verify failed",
            "the broker's certificate must bear its host name, and come from an authority in \
             'ssl.truststore.location'",
        ),
        ("alert bad certificate", CLIENT_CERTIFICATE),
        ("alert certificate", CLIENT_CERTIFICATE),
        ("Disconnected", "check that 'security.protocol' is that of the broker's listener"),
        ("Connection refused", ADDRESS),
        ("Failed to resolve", ADDRESS),
    ];
    const ADDRESS: &str = "check that a broker runs there or, if that is not the address you gave, \
                           the broker's 'advertised.listeners'";
    const CLIENT_CERTIFICATE: &str =
        "the broker wants a certificate that it trusts, in 'ssl.keystore.location'";
    match REMEDIES.iter().find(|(symptom, _)| cause.contains(symptom)) {
        // The rest is advice in librdkafka's own terms.
        Some((symptom, remedy)) if symptom.ends_with("verify failed") => {
            format!("{symptom}; {remedy}")
        }
        Some((_, remedy)) => format!("{cause}; {remedy}"),
        None => cause.to_owned(),
    }
}

fn is_pem(setting: &str, path: &str) -> Result<bool> {
    let unreadable = |why| invalid(format!("cannot read {path}, which '{setting}' names: {why}"));
    Ok(memchr::memmem::find(&fs::read(path).map_err(unreadable)?, b"-----BEGIN ").is_some())
}

/// The value of an option in an entry such as `Module required name="value" other='value';`.
fn jaas_option(mut entry: &str, wanted: &str) -> Option<String> {
    loop {
        let (before, after) = entry.split_once('=')?;
        let mut rest = after.trim_start().chars();
        let mut value = String::new();
        match rest.next()? {
            quote @ ('"' | '\'') => loop {
                match rest.next()? {
                    '\\' => value.push(rest.next()?),
                    c if c == quote => break,
                    c => value.push(c),
                }
            },
            first => {
                value.push(first);
                value.extend(rest.by_ref().take_while(|c| !c.is_whitespace() && *c != ';'));
            }
        }
        if before.split_whitespace().next_back() == Some(wanted) {
            return Some(value);
        }
        entry = rest.as_str();
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

#[cfg(test)]
mod tests {
    use super::jaas_option;

    #[test]
    fn a_login_entry_is_read_as_java_reads_it() {
        let entry = r#"a.Module required password = "p \"username=x; \\" username=me tag='a=b';"#;
        assert_eq!(jaas_option(entry, "password").unwrap(), r#"p "username=x; \"#);
        assert_eq!(jaas_option(entry, "username").unwrap(), "me");
        assert_eq!(jaas_option(entry, "tag").unwrap(), "a=b");
        assert_eq!(jaas_option("a.Module required password=\"open", "password"), None);
    }
}
