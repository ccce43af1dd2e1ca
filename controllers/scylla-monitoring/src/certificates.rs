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

use crate::private_key::PrivateKey;

const DAY: i64 = 24 * 60 * 60;
/// For the clocks of other nodes.
const BACKDATE: i64 = 5 * 60;

/// After a CA is rolled, its certificates stay in use for this long, so that the new bundle reaches
/// every pod before anything depends on it.
const OVERLAP: i64 = 60 * 60;

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub struct Authority {
    pub current: Pair,
    /// What peers trust. See [`bundle`].
    pub bundle: String,
}

pub enum Role<'a> {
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

impl Role<'_> {
    /// The life of a certificate, and the age at which it is renewed, in days.
    fn terms(&self) -> (i64, i64) {
        match self {
            // A stack goes on for a year after its controller. Apple's clients refuse more than 825 days.
            Self::Server { .. } => (730, 365),
            Self::Authority | Self::Client { .. } => (3650, 2920),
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

/// `current` if it still fits `role`, else a new pair. Also says when to look again.
pub fn ensure(
    subject: &str,
    role: &Role,
    current: Option<Pair>,
    now: Timestamp,
) -> Result<(Pair, Timestamp)> {
    if let Some(pair) = current
        && let Some(renewal) = renewal_time(&pair, role).filter(|&renewal| now < renewal)
    {
        return Ok((pair, renewal));
    }
    let pair = issue(subject, role, now)
        .map_err(|error| Error::stall("CannotIssue", format!("{subject}: {error}")))?;
    Ok((
        pair,
        now + SignedDuration::from_secs(role.terms().1 * DAY - BACKDATE),
    ))
}

/// The CA, then those before it that have not expired, so that a roll has an overlap.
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

/// `None` if the pair is broken, is for other names, or comes from a CA that nobody trusts.
fn renewal_time(pair: &Pair, role: &Role) -> Option<Timestamp> {
    let pem = first_block(&pair.certificate)?;
    let certificate = pem.parse_x509().ok()?;
    let alternatives = certificate.subject_alternative_name().ok()?;
    let names = alternatives
        .iter()
        .flat_map(|extension| &extension.value.general_names)
        .map(|name| match name {
            GeneralName::DNSName(name) => (*name).to_owned(),
            GeneralName::IPAddress(bytes) => address(bytes)
                .map(|address| address.to_string())
                .unwrap_or_default(),
            other => other.to_string(),
        });
    let canonical = |name: String| {
        name.parse::<IpAddr>()
            .map_or(name, |address| address.to_string())
    };
    let has_its_names =
        names.collect::<BTreeSet<_>>() == role.names().into_iter().map(canonical).collect();
    let has_its_key =
        PrivateKey::load(&pair.key)?.public_key_info() == certificate.public_key().raw;
    let start = certificate.validity().not_before.timestamp();
    let end = certificate.validity().not_after.timestamp();
    let due = start + (role.terms().1 * DAY).min((end - start) / 5 * 4);
    let due = match role.ca() {
        None => Some(due).filter(|_| certificate.is_ca()),
        Some(ca) => Some(due.min(trusted_until(&certificate, ca)?))
            .filter(|_| has_its_names && !certificate.is_ca()),
    };
    Timestamp::from_second(due.filter(|_| has_its_key)?).ok()
}

/// For how long `leaf` may stay in use, as far as its issuer goes.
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
            let rolled = trusted[0].validity().not_before.timestamp() + BACKDATE;
            Some((rolled + OVERLAP).min(trusted[earlier].validity().not_after.timestamp()))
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

fn issue(subject: &str, role: &Role, now: Timestamp) -> Result<Pair, Box<dyn std::error::Error>> {
    let mut params = CertificateParams::new(Vec::from_iter(role.names()))?;
    params.not_before = OffsetDateTime::from_unix_timestamp(now.as_second() - BACKDATE)?;
    params.not_after = OffsetDateTime::from_unix_timestamp(now.as_second() + role.terms().0 * DAY)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    match role {
        Role::Authority => {
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        }
        Role::Server { .. } => {
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        }
        Role::Client { .. } => {
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        }
    }
    let key = KeyPair::generate()?;
    let certificate = match role.ca() {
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
        roll("", day(0))
    }

    fn roll(previous: &str, now: Timestamp) -> Authority {
        let (current, _) = ensure("ca", &Role::Authority, None, now).unwrap();
        Authority {
            bundle: bundle(&current, previous, now),
            current,
        }
    }

    #[test]
    fn a_rolled_ca_is_trusted_for_an_hour_before_it_is_used() {
        let old = new_ca();
        let new = roll(&old.bundle, day(1));
        let (pair, _) = ensure(
            "web",
            &Role::Client {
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
                &Role::Client {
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
        let server = |ca, name: &str| Role::Server {
            ca,
            names: [name.into()].into(),
        };
        let (pair, renewal) = ensure("web", &server(&ca, "web"), None, day(0)).unwrap();
        let keeps = |role, pair: &Pair, now| {
            ensure("web", &role, Some(pair.clone()), now).unwrap().0 == *pair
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
        for role in [
            Role::Authority,
            Role::Server { ca: &ca, names },
            Role::Client { ca: &ca, name: "a" },
        ] {
            let (pair, renewal) = ensure("web", &role, None, day(0)).unwrap();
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
            let role = Role::Server {
                ca: &ca,
                names: [name.into()].into(),
            };
            let (pair, _) = ensure("web", &role, None, day(0)).unwrap();
            assert!(
                ensure("web", &role, Some(pair.clone()), day(0)).unwrap().0 == pair,
                "{name}"
            );
        }
    }

    #[test]
    fn a_bundle_keeps_earlier_cas_until_they_expire() {
        let old = new_ca().current;
        let new = roll("", day(1)).current;
        let rolled = bundle(
            &new,
            &format!("junk\n-----END CERTIFICATE-----{}", old.certificate.trim()),
            day(1),
        );
        assert_eq!(rolled, format!("{}{}", new.certificate, old.certificate));
        assert_eq!(bundle(&new, &rolled, day(2)), rolled);
        assert_eq!(bundle(&new, &rolled, day(3650)), new.certificate);
    }

    proptest::proptest! {
        #[test]
        fn a_damaged_pair_is_kept_or_replaced_by_one_that_lasts(at: proptest::sample::Index, junk in "[A/=é\n-]{0,3}", in_key: bool) {
            let mut damaged = new_ca().current;
            let text = if in_key { &mut damaged.key } else { &mut damaged.certificate };
            let at = at.index(text.len() - 1);
            text.replace_range(at..=at, &junk);
            let previous = damaged.certificate.clone();
            let (pair, renewal) = ensure("ca", &Role::Authority, Some(damaged), day(0)).unwrap();
            assert!(renewal > day(0) && bundle(&pair, &previous, day(0)).contains("BEGIN"));
        }
    }
}
