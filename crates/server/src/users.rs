//! Who may connect. A password is kept only as its SCRAM-SHA-256 verifier (RFC 5802, RFC 7677),
//! which serves both HTTP's Basic authentication and Postgres's SCRAM exchange.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::num::NonZero;
use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::rand::SystemRandom;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::SetupError;

const VERSION: u32 = 1;
const ITERATIONS: NonZero<u32> = NonZero::new(16_384).unwrap();
const SALT_BYTES: usize = 16;

type Key = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ReadOnly,
    Admin,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub role: Role,
    pub verifier: Verifier,
}

#[derive(Clone, Default)]
pub struct Users(BTreeMap<String, User>);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    users: BTreeMap<String, User>,
}

impl Users {
    /// A file that does not exist holds no users.
    pub fn load(path: &Path) -> Result<Self, SetupError> {
        let fail = |why: String| SetupError::of(path.display(), why);
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|why| fail(why.to_string()))?,
        };
        // The parser's own message may quote the file.
        let stored: Stored = serde_json::from_slice(&bytes)
            .map_err(|why| fail(format!("not a file of users, at line {}", why.line())))?;
        match stored.version {
            VERSION => Ok(Self(stored.users)),
            other => Err(fail(format!("this Freshet cannot read version {other} of the file"))),
        }
    }

    /// Replaces the file at once, with one that only its owner can read.
    pub fn save(&self, path: &Path) -> Result<(), SetupError> {
        let write = || -> std::io::Result<()> {
            let path = std::path::absolute(path)?;
            let directory = path.parent().unwrap_or(&path);
            std::fs::create_dir_all(directory)?;
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            let stored = Stored { version: VERSION, users: self.0.clone() };
            writeln!(file, "{}", serde_json::to_string_pretty(&stored)?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(|why| SetupError::of(path.display(), why))
    }

    /// Adds a user, or replaces the one of that name.
    pub fn add(&mut self, name: &str, role: Role, password: &str) -> Result<(), SetupError> {
        if name.is_empty() || name.contains(|c: char| c == ':' || c.is_control()) {
            return Err(SetupError("a user needs a name without colons or control codes".into()));
        }
        if password.is_empty() {
            return Err(SetupError("the password is empty".into()));
        }
        let verifier = Verifier::derive(password, random()[..SALT_BYTES].to_vec(), ITERATIONS);
        self.0.insert(name.to_owned(), User { role, verifier });
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Option<User> {
        self.0.remove(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &User)> {
        self.0.iter().map(|(name, user)| (name.as_str(), user))
    }

    /// An unknown name gets a verifier that nothing matches, with a salt that does not change, so
    /// that neither an exchange nor its timing tells which names exist.
    pub fn challenge(&self, name: &str) -> User {
        static SECRET: LazyLock<Key> = LazyLock::new(random);
        self.0.get(name).cloned().unwrap_or_else(|| User {
            role: Role::ReadOnly,
            verifier: Verifier {
                iterations: ITERATIONS,
                salt: sign(&*SECRET, name.as_bytes())[..SALT_BYTES].to_vec(),
                stored_key: random(),
                server_key: random(),
            },
        })
    }

    /// Takes some milliseconds, on purpose.
    pub fn authenticate(&self, name: &str, password: &str) -> Option<Role> {
        let User { role, verifier } = self.challenge(name);
        let given = Verifier::derive(password, verifier.salt, verifier.iterations);
        bool::from(given.stored_key.ct_eq(&verifier.stored_key)).then_some(role)
    }
}

/// Stored as Postgres does: `SCRAM-SHA-256$iterations:salt$stored key:server key`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Verifier {
    pub iterations: NonZero<u32>,
    pub salt: Vec<u8>,
    stored_key: Key,
    server_key: Key,
}

impl Verifier {
    fn derive(password: &str, salt: Vec<u8>, iterations: NonZero<u32>) -> Self {
        // As in Postgres's clients, a password that SASLprep refuses is taken as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let (algorithm, mut salted) = (pbkdf2::PBKDF2_HMAC_SHA256, Key::default());
        pbkdf2::derive(algorithm, iterations, &salt, password.as_bytes(), &mut salted);
        let stored_key = hash(&sign(&salted, b"Client Key"));
        Self { iterations, salt, stored_key, server_key: sign(&salted, b"Server Key") }
    }

    /// The server's signature, if `proof` is that of a client that knows the password.
    pub fn check_proof(&self, auth_message: &[u8], proof: &[u8]) -> Option<[u8; 32]> {
        let (proof, mask) = (Key::try_from(proof).ok()?, sign(&self.stored_key, auth_message));
        let client_key: Key = std::array::from_fn(|index| proof[index] ^ mask[index]);
        let matches = bool::from(hash(&client_key).ct_eq(&self.stored_key));
        matches.then(|| sign(&self.server_key, auth_message))
    }
}

impl From<Verifier> for String {
    fn from(verifier: Verifier) -> Self {
        let Verifier { iterations, salt, stored_key, server_key } = verifier;
        let [salt, stored, server] =
            [&salt[..], &stored_key, &server_key].map(|b| BASE64.encode(b));
        format!("SCRAM-SHA-256${iterations}:{salt}${stored}:{server}")
    }
}

impl TryFrom<String> for Verifier {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let mut parts = text.strip_prefix("SCRAM-SHA-256$")?.split([':', '$']);
            let iterations = parts.next()?.parse().ok()?;
            let mut next = || BASE64.decode(parts.next()?).ok();
            let (salt, stored_key) = (next()?, next()?.try_into().ok()?);
            Some(Self { iterations, salt, stored_key, server_key: next()?.try_into().ok()? })
        };
        parse().ok_or("not a SCRAM-SHA-256 verifier")
    }
}

pub(crate) fn random() -> Key {
    ring::rand::generate(&SystemRandom::new()).expect("the system has randomness").expose()
}

pub(crate) fn sign(key: &[u8], message: &[u8]) -> Key {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message);
    tag.as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

fn hash(bytes: &[u8]) -> Key {
    digest::digest(&digest::SHA256, bytes).as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exchange_of_rfc_7677_is_verified() {
        let decode = |text| BASE64.decode(text).unwrap();
        let (salt, nonce) =
            ("W22ZaJ0SNY7soEsUEjb6gQ==", "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
        let verifier = Verifier::derive("pencil", decode(salt), NonZero::new(4096).unwrap());
        let message =
            format!("n=user,r=rOprNGfwEbeRWgbNEkqO,r={nonce},s={salt},i=4096,c=biws,r={nonce}");
        let proof = decode("dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        let signature = verifier.check_proof(message.as_bytes(), &proof).unwrap();
        assert_eq!(BASE64.encode(signature), "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert!(verifier.check_proof(b"another exchange", &proof).is_none());
    }

    #[test]
    fn saved_users_are_known_by_their_passwords() {
        let directory = tempfile::tempdir().unwrap();
        let (path, mut users) = (directory.path().join("users.json"), Users::default());
        users.add("ada", Role::Admin, "s3cret:é").unwrap();
        users.save(&path).unwrap();
        assert!(!std::fs::read_to_string(&path).unwrap().contains("s3cret"));
        let users = Users::load(&path).unwrap();
        assert_eq!(users.authenticate("ada", "s3cret:é"), Some(Role::Admin));
        assert_eq!(users.authenticate("ada", "s3cret"), None);
        assert_eq!(users.authenticate("bob", "s3cret:é"), None);
        assert_eq!(users.challenge("bob").verifier.salt, users.challenge("bob").verifier.salt);
    }
}
