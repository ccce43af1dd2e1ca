//! Grafana's admin password.

/// How many random bytes make a password. Each gives six bits.
pub const RANDOM_BYTES: usize = 20;

/// A password that needs no quoting in a shell, a URL or an ini file.
pub fn from_random(random: [u8; RANDOM_BYTES]) -> Vec<u8> {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    random
        .map(|byte| ALPHABET[usize::from(byte) % ALPHABET.len()])
        .into()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_password_is_twenty_equally_likely_characters_that_need_no_quoting() {
        let mut counts = BTreeMap::<u8, usize>::new();
        for byte in u8::MIN..=u8::MAX {
            let password = from_random([byte; RANDOM_BYTES]);
            assert_eq!(password.len(), 20);
            *counts.entry(password[19]).or_default() += 1;
        }
        assert_eq!(counts.values().collect::<Vec<_>>(), [&4; 64]);
        assert!(
            counts
                .keys()
                .all(|character| character.is_ascii_alphanumeric() || b"-_".contains(character))
        );
    }
}
