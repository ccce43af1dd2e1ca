//! Issues ECDSA certificates, and decides when one has to be issued again.

use std::{collections::BTreeSet, net::IpAddr};

use jiff::{SignedDuration, Timestamp};
use quintet::{Error, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use time::OffsetDateTime;
use x509_parser::{extensions::GeneralName, pem::Pem};

const DAY: i64 = 24 * 60 * 60;
/// For the clocks of other nodes.
const BACKDATE: i64 = 5 * 60;

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub enum Role<'a> {
    Authority,
    Server { ca: &'a Pair, names: BTreeSet<String> },
    Client { ca: &'a Pair, name: &'a str },
}

impl Role<'_> {
    /// The life of a certificate, and the age at which it is renewed, in days.
    fn terms(&self) -> (i64, i64) {
        match self {
            Self::Server { .. } => (30, 20),
            Self::Authority | Self::Client { .. } => (3650, 2920),
        }
    }

    fn ca(&self) -> Option<&Pair> {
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
pub fn ensure(subject: &str, role: &Role, current: Option<Pair>, now: Timestamp) -> Result<(Pair, Timestamp)> {
    if let Some(pair) = current
        && let Some(renewal) = renewal_time(&pair, role).filter(|&renewal| now < renewal)
    {
        return Ok((pair, renewal));
    }
    let pair = issue(subject, role, now).map_err(|error| Error::stall("CannotIssue", format!("{subject}: {error}")))?;
    Ok((pair, now + SignedDuration::from_secs(role.terms().1 * DAY - BACKDATE)))
}

/// The CA, then those before it that have not expired, so that a roll has an overlap.
pub fn bundle(ca: &Pair, previous: &str, now: Timestamp) -> String {
    const END: &str = "-----END CERTIFICATE-----\n";
    let is_valid = |text: &&str| {
        let pem = first_block(text);
        pem.is_some_and(|pem| pem.parse_x509().is_ok_and(|old| old.validity().not_after.timestamp() > now.as_second()))
    };
    let earlier = previous.split_inclusive(END).filter(|text| *text != ca.certificate).filter(is_valid);
    std::iter::once(ca.certificate.as_str()).chain(earlier).collect()
}

/// `None` if the pair is broken, is for other names, or comes from another CA.
fn renewal_time(pair: &Pair, role: &Role) -> Option<Timestamp> {
    let (pem, ca_pem) = (first_block(&pair.certificate)?, first_block(&role.ca().unwrap_or(pair).certificate)?);
    let (certificate, ca) = (pem.parse_x509().ok()?, ca_pem.parse_x509().ok()?);
    certificate.verify_signature(Some(ca.public_key())).ok()?;
    let alternatives = certificate.subject_alternative_name().ok()?;
    let names = alternatives.iter().flat_map(|extension| &extension.value.general_names).map(|name| match name {
        GeneralName::DNSName(name) => (*name).to_owned(),
        GeneralName::IPAddress(bytes) => address(bytes).map(|address| address.to_string()).unwrap_or_default(),
        other => other.to_string(),
    });
    let canonical = |name: String| name.parse::<IpAddr>().map_or(name, |address| address.to_string());
    let fits = names.collect::<BTreeSet<_>>() == role.names().into_iter().map(canonical).collect()
        && certificate.is_ca() == role.ca().is_none()
        && KeyPair::from_pem(&pair.key).ok()?.subject_public_key_info() == certificate.public_key().raw;
    let (start, end) = (certificate.validity().not_before.timestamp(), certificate.validity().not_after.timestamp());
    Timestamp::from_second(start + (role.terms().1 * DAY).min((end - start) / 5 * 4)).ok().filter(|_| fits)
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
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
        Role::Server { .. } => params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth],
        Role::Client { .. } => params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
    }
    let key = KeyPair::generate()?;
    let certificate = match role.ca() {
        Some(ca) => {
            params.use_authority_key_identifier_extension = true;
            params.signed_by(&key, &Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key)?)?)?
        }
        None => params.self_signed(&key)?,
    };
    Ok(Pair { certificate: certificate.pem(), key: key.serialize_pem() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second((20_000 + number) * DAY).unwrap()
    }

    fn new_ca() -> Pair {
        ensure("ca", &Role::Authority, None, day(0)).unwrap().0
    }

    #[test]
    fn a_certificate_is_kept_until_it_is_due_or_no_longer_fits() {
        let (ca, other_ca) = (new_ca(), new_ca());
        let server = |ca, name: &str| Role::Server { ca, names: [name.into()].into() };
        let (pair, renewal) = ensure("web", &server(&ca, "web"), None, day(0)).unwrap();
        let keeps = |role, pair: &Pair, now| ensure("web", &role, Some(pair.clone()), now).unwrap().0 == *pair;

        assert!(keeps(server(&ca, "web"), &pair, day(19)));
        assert!(!keeps(server(&ca, "web"), &pair, renewal));
        assert!(!keeps(server(&ca, "renamed"), &pair, day(1)));
        assert!(!keeps(server(&other_ca, "web"), &pair, day(1)));
        assert!(!keeps(server(&ca, "web"), &Pair { key: ca.key.clone(), ..pair.clone() }, day(1)));
        assert!(!keeps(server(&ca, "web"), &Pair { certificate: "junk".into(), ..pair.clone() }, day(1)));
    }

    #[test]
    fn whatever_its_names_a_new_certificate_is_kept() {
        let ca = new_ca();
        for name in ["192.0.2.1", "2001:DB8:0::1", "*.Example.com", "", "a b"] {
            let role = Role::Server { ca: &ca, names: [name.into()].into() };
            let (pair, _) = ensure("web", &role, None, day(0)).unwrap();
            assert!(ensure("web", &role, Some(pair.clone()), day(0)).unwrap().0 == pair, "{name}");
        }
    }

    #[test]
    fn a_bundle_keeps_earlier_cas_until_they_expire() {
        let (old, new) = (new_ca(), new_ca());
        let rolled = bundle(&new, &bundle(&old, "", day(0)), day(1));
        assert_eq!(rolled, format!("{}{}", new.certificate, old.certificate));
        assert_eq!(bundle(&new, &rolled, day(2)), rolled);
        assert_eq!(bundle(&new, &rolled, day(3651)), new.certificate);
    }
}
