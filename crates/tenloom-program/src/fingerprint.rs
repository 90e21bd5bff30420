//! Telling programs apart by their structure.

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use crate::Program;
use crate::text::Structure;

/// A 128-bit hash of a program's structure, the same in every process and on every platform.
///
/// It is XXH3 of the text form without labels and reasons, so it is no defence against an attacker.
/// `==` on programs confirms a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(u128);

impl From<Fingerprint> for u128 {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.0
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

struct Digest(Xxh3);

impl Write for Digest {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.update(text.as_bytes());
        Ok(())
    }
}

impl Program {
    /// The hash of the program's structure. It is computed once.
    pub fn fingerprint(&self) -> Fingerprint {
        *self.0.fingerprint.get_or_init(|| {
            let mut digest = Digest(Xxh3::new());
            // Writing to a digest cannot fail.
            let _ = write!(digest, "{}", Structure(self));
            Fingerprint(digest.0.digest128())
        })
    }
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.fingerprint() == other.fingerprint()
                && Structure(self).to_string() == Structure(other).to_string()
    }
}

impl Eq for Program {}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint().hash(state);
    }
}
