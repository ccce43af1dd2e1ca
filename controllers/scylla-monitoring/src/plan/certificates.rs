//! Issues ECDSA certificates, and decides when one has to be issued again.

use std::{collections::BTreeSet, net::IpAddr};

use jiff::{SignedDuration, Timestamp};
use quintet::outcome::{Error, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use time::OffsetDateTime;
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, pem::Pem};

use super::private_key::PrivateKey;
use crate::api::Reason;

const DAY: i64 = 24 * 60 * 60;
/// How many seconds a new certificate is backdated, in case another node's clock is behind.
const BACKDATE: i64 = 5 * 60;

/// How many seconds a CA's certificates stay in use after the CA is replaced, so that the new bundle
/// reaches every pod before anything depends on it.
const OVERLAP: i64 = 60 * 60;

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

/// A certificate authority.
pub struct Authority {
    pub current: Pair,
    /// What peers trust. See [`bundle`].
    pub bundle: String,
}

/// What a certificate is for.
pub enum Usage<'a> {
    Authority,
    Server {
        ca: &'a Authority,
        names: BTreeSet<String>,
    },
    Client {
        ca: &'a Authority,
        name: &'a str,
    },
}

impl Usage<'_> {
    /// How long a certificate is valid. Apple's clients refuse a server's of more than 825 days.
    fn lifetime_days(&self) -> i64 {
        match self {
            Self::Server { .. } => 730,
            Self::Authority | Self::Client { .. } => 3650,
        }
    }

    /// The age at which a certificate is renewed. At least a year is then left, so a stack keeps
    /// working for a year without its controller.
    fn renewal_days(&self) -> i64 {
        match self {
            Self::Server { .. } => 365,
            Self::Authority | Self::Client { .. } => 2920,
        }
    }

    fn ca(&self) -> Option<&Authority> {
        match self {
            Self::Authority => None,
            Self::Server { ca, .. } | Self::Client { ca, .. } => Some(ca),
        }
    }

    fn names(&self) -> BTreeSet<String> {
        match self {
            Self::Authority => BTreeSet::new(),
            Self::Server { names, .. } => names.clone(),
            Self::Client { name, .. } => [(*name).into()].into(),
        }
    }
}

/// Returns `current` if it still fits `usage`, and otherwise a new pair. Also returns when the pair
/// is due for renewal.
pub fn ensure(
    subject: &str,
    usage: &Usage,
    current: Option<Pair>,
    now: Timestamp,
) -> Result<(Pair, Timestamp)> {
    if let Some(pair) = current
        && let Some(renewal) = renewal_time(&pair, usage).filter(|&renewal| now < renewal)
    {
        return Ok((pair, renewal));
    }
    let pair = issue(subject, usage, now)
        .map_err(|error| Error::stall(Reason::CannotIssue, format!("{subject}: {error}")))?;
    Ok((
        pair,
        now + SignedDuration::from_secs(usage.renewal_days() * DAY - BACKDATE),
    ))
}

/// The certificates that peers are to trust: the CA's, and then those of the `previous` bundle that
/// have not expired.
pub fn bundle(ca: &Pair, previous: &str, now: Timestamp) -> String {
    let is_valid = |pem: Pem| {
        pem.parse_x509()
            .is_ok_and(|old| old.validity().not_after.timestamp() > now.as_second())
    };
    let mut kept: Vec<&str> = Vec::new();
    for text in [&ca.certificate, previous]
        .into_iter()
        .flat_map(|all| all.split_inclusive("-----END CERTIFICATE-----"))
    {
        if first_block(text).is_some_and(is_valid) && !kept.contains(&text.trim()) {
            kept.push(text.trim());
        }
    }
    kept.join("\n") + "\n"
}

/// When `pair` is due for renewal. `None` if it is broken, is for other names, or comes from a CA
/// that is not in the bundle.
fn renewal_time(pair: &Pair, usage: &Usage) -> Option<Timestamp> {
    let pem = first_block(&pair.certificate)?;
    let certificate = pem.parse_x509().ok()?;
    let has_its_key =
        PrivateKey::load(&pair.key)?.public_key_info() == certificate.public_key().raw;
    if !has_its_key || certificate.is_ca() != usage.ca().is_none() {
        return None;
    }

    // A certificate that another issuer gave a shorter life is renewed after four fifths of it.
    let start = certificate.validity().not_before.timestamp();
    let end = certificate.validity().not_after.timestamp();
    let mut due = start + (usage.renewal_days() * DAY).min((end - start) / 5 * 4);

    let names = alternative_names(&certificate)?;
    if let Some(ca) = usage.ca() {
        let canonical = |name: String| {
            name.parse::<IpAddr>()
                .map_or(name, |address| address.to_string())
        };
        if names != usage.names().into_iter().map(canonical).collect() {
            return None;
        }
        due = due.min(trusted_until(&certificate, ca)?);
    }
    Timestamp::from_second(due).ok()
}

fn alternative_names(certificate: &X509Certificate) -> Option<BTreeSet<String>> {
    let extension = certificate.subject_alternative_name().ok()?;
    let names = extension
        .iter()
        .flat_map(|extension| &extension.value.general_names)
        .map(|name| match name {
            GeneralName::DNSName(name) => (*name).to_owned(),
            GeneralName::IPAddress(bytes) => address(bytes)
                .map(|address| address.to_string())
                .unwrap_or_default(),
            other => other.to_string(),
        });
    Some(names.collect())
}

/// The Unix time until which the issuer of `leaf` lets it stay in use.
fn trusted_until(leaf: &X509Certificate, ca: &Authority) -> Option<i64> {
    let blocks: Vec<Pem> = Pem::iter_from_buffer(ca.bundle.as_bytes())
        .map_while(Result::ok)
        .collect();
    let trusted: Vec<X509Certificate> = blocks
        .iter()
        .filter_map(|pem| pem.parse_x509().ok())
        .collect();
    match trusted
        .iter()
        .position(|issuer| leaf.verify_signature(Some(issuer.public_key())).is_ok())?
    {
        0 => Some(i64::MAX),
        earlier => {
            let rotated = trusted[0].validity().not_before.timestamp() + BACKDATE;
            Some((rotated + OVERLAP).min(trusted[earlier].validity().not_after.timestamp()))
        }
    }
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

fn first_block(text: &str) -> Option<Pem> {
    Pem::iter_from_buffer(text.as_bytes()).next()?.ok()
}

fn issue(subject: &str, usage: &Usage, now: Timestamp) -> Result<Pair, Box<dyn std::error::Error>> {
    let mut params = CertificateParams::new(Vec::from_iter(usage.names()))?;
    params.not_before = OffsetDateTime::from_unix_timestamp(now.as_second() - BACKDATE)?;
    params.not_after =
        OffsetDateTime::from_unix_timestamp(now.as_second() + usage.lifetime_days() * DAY)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    match usage {
        Usage::Authority => {
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        }
        Usage::Server { .. } => {
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        }
        Usage::Client { .. } => {
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        }
    }
    let key = KeyPair::generate()?;
    let certificate = match usage.ca() {
        Some(ca) => {
            params.use_authority_key_identifier_extension = true;
            let signer = PrivateKey::load(&ca.current.key).ok_or("the CA's key cannot be read")?;
            params.signed_by(
                &key,
                &Issuer::from_ca_cert_pem(&ca.current.certificate, signer)?,
            )?
        }
        None => params.self_signed(&key)?,
    };
    Ok(Pair {
        certificate: certificate.pem(),
        key: key.serialize_pem(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second((20_000 + number) * DAY).unwrap()
    }

    fn new_ca() -> Authority {
        rotate("", day(0))
    }

    fn rotate(previous: &str, now: Timestamp) -> Authority {
        let (current, _) = ensure("ca", &Usage::Authority, None, now).unwrap();
        Authority {
            bundle: bundle(&current, previous, now),
            current,
        }
    }

    #[test]
    fn a_rotated_ca_is_trusted_for_an_hour_before_it_is_used() {
        let old = new_ca();
        let new = rotate(&old.bundle, day(1));
        let (pair, _) = ensure(
            "web",
            &Usage::Client {
                ca: &old,
                name: "a",
            },
            None,
            day(0),
        )
        .unwrap();
        let at = |now| {
            ensure(
                "web",
                &Usage::Client {
                    ca: &new,
                    name: "a",
                },
                Some(pair.clone()),
                now,
            )
            .unwrap()
        };
        let (kept, renewal) = at(day(1));
        assert!(kept == pair);
        assert_eq!(
            renewal.duration_since(day(1)),
            SignedDuration::from_hours(1)
        );
        assert!(at(renewal).0 != pair);
    }

    #[test]
    fn a_certificate_is_kept_until_it_is_due_or_no_longer_fits() {
        let ca = new_ca();
        let other_ca = new_ca();
        let server = |ca, name: &str| Usage::Server {
            ca,
            names: [name.into()].into(),
        };
        let (pair, renewal) = ensure("web", &server(&ca, "web"), None, day(0)).unwrap();
        let keeps = |usage, pair: &Pair, now| {
            ensure("web", &usage, Some(pair.clone()), now).unwrap().0 == *pair
        };

        assert!(keeps(server(&ca, "web"), &pair, day(19)));
        assert!(!keeps(server(&ca, "web"), &pair, renewal));
        assert!(!keeps(server(&ca, "renamed"), &pair, day(1)));
        assert!(!keeps(server(&other_ca, "web"), &pair, day(1)));
        assert!(!keeps(
            server(&ca, "web"),
            &Pair {
                key: ca.current.key.clone(),
                ..pair.clone()
            },
            day(1)
        ));
        assert!(!keeps(
            server(&ca, "web"),
            &Pair {
                certificate: "junk".into(),
                ..pair.clone()
            },
            day(1)
        ));
    }

    #[test]
    fn a_certificate_has_a_year_left_whenever_its_controller_goes() {
        let ca = new_ca();
        let names = ["web".into()].into();
        for usage in [
            Usage::Authority,
            Usage::Server { ca: &ca, names },
            Usage::Client { ca: &ca, name: "a" },
        ] {
            let (pair, renewal) = ensure("web", &usage, None, day(0)).unwrap();
            let end = first_block(&pair.certificate)
                .unwrap()
                .parse_x509()
                .unwrap()
                .validity()
                .not_after
                .timestamp();
            assert!(end - renewal.as_second() >= 365 * DAY);
        }
    }

    #[test]
    fn whatever_its_names_a_new_certificate_is_kept() {
        let ca = new_ca();
        for name in ["192.0.2.1", "2001:DB8:0::1", "*.Example.com", "", "a b"] {
            let usage = Usage::Server {
                ca: &ca,
                names: [name.into()].into(),
            };
            let (pair, _) = ensure("web", &usage, None, day(0)).unwrap();
            assert!(
                ensure("web", &usage, Some(pair.clone()), day(0)).unwrap().0 == pair,
                "{name}"
            );
        }
    }

    #[test]
    fn a_bundle_keeps_earlier_cas_until_they_expire() {
        let old = new_ca().current;
        let new = rotate("", day(1)).current;
        let rotated = bundle(
            &new,
            &format!("junk\n-----END CERTIFICATE-----{}", old.certificate.trim()),
            day(1),
        );
        assert_eq!(rotated, format!("{}{}", new.certificate, old.certificate));
        assert_eq!(bundle(&new, &rotated, day(2)), rotated);
        assert_eq!(bundle(&new, &rotated, day(3650)), new.certificate);
    }

    proptest::proptest! {
        #[test]
        fn a_damaged_pair_is_kept_or_replaced_by_one_that_lasts(at: proptest::sample::Index, junk in "[A/=é\n-]{0,3}", in_key: bool) {
            let mut damaged = new_ca().current;
            let text = if in_key { &mut damaged.key } else { &mut damaged.certificate };
            let at = at.index(text.len() - 1);
            text.replace_range(at..=at, &junk);
            let previous = damaged.certificate.clone();
            let (pair, renewal) = ensure("ca", &Usage::Authority, Some(damaged), day(0)).unwrap();
            assert!(renewal > day(0) && bundle(&pair, &previous, day(0)).contains("BEGIN"));
        }
    }
}
