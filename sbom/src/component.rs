//! One thing that an image holds.

pub struct Component {
    pub name: String,
    pub version: String,
    /// Its package URL, by which vulnerability scanners know it.
    pub purl: String,
    /// An SPDX expression.
    pub license: String,
    /// Where its source is.
    pub repository: Option<String>,
    /// The package URLs of its direct dependencies.
    pub dependencies: Vec<String>,
    /// The licence and notice files that come with its source.
    pub notices: Vec<String>,
    /// Whether it is one of Quintet's crates.
    pub is_own: bool,
}

impl Component {
    /// What an image holds that Cargo does not list: two static libraries, and the CA roots.
    pub fn beside_crates(rust: &str, glibc: &str, ca_roots: &str) -> [Self; 3] {
        [
            Self::generic(
                "rust-std",
                rust,
                "MIT OR Apache-2.0",
                "https://github.com/rust-lang/rust",
            ),
            Self::generic(
                "glibc",
                glibc,
                "LGPL-2.1-or-later",
                "https://sourceware.org/git/glibc.git",
            ),
            Self::generic(
                "ca-certificates",
                ca_roots,
                "MPL-2.0",
                "https://github.com/certifi/python-certifi",
            ),
        ]
    }

    pub fn generic(name: &str, version: &str, license: &str, repository: &str) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            purl: format!("pkg:generic/{name}@{version}"),
            license: license.into(),
            repository: Some(repository.into()),
            dependencies: Vec::new(),
            notices: Vec::new(),
            is_own: false,
        }
    }
}
