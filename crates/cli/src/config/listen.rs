//! Where a part listens, and who ends TLS for it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use ipnet::IpNet;
use sayso_net::{DescriptorShares, Listener, TlsIdentity};
use sayso_protocol::{Identifier, is_loopback};
use serde::Deserialize;
use toml::Spanned;
use url::Host;

use super::source::Source;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListenTable {
    pub listen: Option<Spanned<String>>,
    pub tls: Option<Spanned<TlsFiles>>,
    pub proxies: Vec<Proxy>,
}

/// `[server.public]`. Its listener is for a tunnel or a proxy on this machine, which ends TLS.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublicTable {
    url: Spanned<Identifier>,
    listen: Spanned<String>,
}

impl PublicTable {
    pub fn endpoint(self, source: &Source, issuer: &Identifier) -> Result<(Identifier, Endpoint)> {
        let url = self.url.get_ref();
        if let Some(problem) = public_url_problem(url)
            .or((url.path() != issuer.path() || url == issuer)
                .then_some("give it another host than the issuer's, and the same path"))
        {
            return Err(source
                .error(self.url.span(), format!("{url} cannot be the public address; {problem}")));
        }
        let address = self
            .listen
            .get_ref()
            .parse()
            .ok()
            .filter(|it: &SocketAddr| it.ip().is_loopback() && it.port() != 0);
        let address = address.ok_or_else(|| {
            source.error(
                self.listen.span(),
                r#"give a loopback address with a port, such as "127.0.0.1:8402""#,
            )
        })?;
        let (proxies, place) = (vec![address.ip().into()], source.place(self.listen.span()));
        Ok((url.clone(), Endpoint { address, tls: None, proxies, table: "server.public", place }))
    }
}

pub fn public_url_problem(url: &Identifier) -> Option<&'static str> {
    (!url.is_https() || url.url().domain().is_none())
        .then_some("passkeys need https and a domain name, as in https://name.example")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"{ certificate = "cert.pem", key = "key.pem" }"#)]
pub struct TlsFiles {
    certificate: Spanned<PathBuf>,
    key: Spanned<PathBuf>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Proxy(IpNet);

impl TryFrom<String> for Proxy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| {
            format!("`{text}` is not an address or a network; write 10.0.0.7 or 10.0.0.0/8")
        })
    }
}

pub struct Endpoint {
    address: SocketAddr,
    tls: Option<TlsIdentity>,
    proxies: Vec<IpNet>,
    table: &'static str,
    /// The `file:line` that chose the address.
    place: String,
}

impl ListenTable {
    /// The listener for `[table]`, which is reached under the URLs `first` and `others`.
    pub fn endpoint(
        self,
        source: &Source,
        table: &'static str,
        first: &Spanned<Identifier>,
        others: &[Spanned<Identifier>],
    ) -> Result<Endpoint> {
        let unprotected = self.tls.is_none() && self.proxies.is_empty();
        let protect = format!(
            r#"under [{table}], set tls = {{ certificate = "cert.pem", key = "key.pem" }}, or declare the proxy that ends TLS with proxies = ["ADDRESS"]"#
        );
        for id in [first].into_iter().chain(others) {
            let is_https = id.get_ref().is_https();
            if is_https && unprotected {
                return Err(source.error(id.span(), format!("{id} needs TLS; {protect}")));
            }
            if let (false, Some(tls)) = (is_https, &self.tls) {
                let problem = format!("{id} is plain http; make it https, or remove `tls`");
                return Err(source.error(tls.span(), problem));
            }
        }
        let (span, address) = self.address(source, table, first, others)?;
        if unprotected && !address.ip().is_loopback() {
            let problem = format!(
                "plain HTTP on {address} could be reached from other machines; listen on \
                 127.0.0.1, or use https URLs and, {protect}"
            );
            return Err(source.error(span, problem));
        }
        Ok(Endpoint {
            address,
            tls: self.tls.map(|files| tls_identity(source, &files)).transpose()?,
            proxies: self.proxies.into_iter().map(|proxy| proxy.0).collect(),
            table,
            place: source.place(span),
        })
    }

    fn address(
        &self,
        source: &Source,
        table: &str,
        first: &Spanned<Identifier>,
        others: &[Spanned<Identifier>],
    ) -> Result<(Range<usize>, SocketAddr)> {
        let (span, address, problem) = match &self.listen {
            Some(written) => (
                written.span(),
                written.get_ref().parse().ok(),
                format!("`{written}` is not an IP address with a port"),
            ),
            None => {
                let id = first.get_ref();
                let one_origin = others.iter().all(|other| other.get_ref().origin() == id.origin());
                (
                    first.span(),
                    loopback_address(id).filter(|_| one_origin && !id.is_https()),
                    format!("the {table} has no address to listen on"),
                )
            }
        };
        let fix =
            format!(r#"under [{table}], write listen = "ADDRESS:PORT", such as "127.0.0.1:8400""#);
        let address = address.filter(|address: &SocketAddr| address.port() != 0);
        let address =
            address.ok_or_else(|| source.error(span.clone(), format!("{problem}; {fix}")));
        Ok((span, address?))
    }
}

/// The address that a loopback URL leads to.
pub fn loopback_address(id: &Identifier) -> Option<SocketAddr> {
    let url = Some(id.url()).filter(|url| is_loopback(url))?;
    let ip: IpAddr = match url.host()? {
        Host::Domain(_) => Ipv4Addr::LOCALHOST.into(),
        Host::Ipv4(ip) => ip.into(),
        Host::Ipv6(ip) => ip.into(),
    };
    Some(SocketAddr::new(ip, url.port_or_known_default()?))
}

fn tls_identity(source: &Source, files: &Spanned<TlsFiles>) -> Result<TlsIdentity> {
    let TlsFiles { certificate, key } = files.get_ref();
    TlsIdentity::from_pem(&source.file(certificate)?, &source.file(key)?).map_err(|error| {
        let fix = "give a PEM chain that starts with this server's certificate, and its PEM key";
        source.error(files.span(), format!("`tls` cannot be used: {error}; {fix}"))
    })
}

impl Endpoint {
    /// Metrics hold no secret, and need no TLS.
    pub(super) fn for_metrics(source: &Source, written: &Spanned<String>) -> Result<Self> {
        let address = written.get_ref().parse().ok().filter(|it: &SocketAddr| it.port() != 0);
        let fix = r#"give an IP address with a port, such as "127.0.0.1:9400""#;
        Ok(Self {
            address: address.ok_or_else(|| source.error(written.span(), fix))?,
            tls: None,
            proxies: Vec::new(),
            table: "metrics",
            place: source.place(written.span()),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn tls(&self) -> Option<TlsIdentity> {
        self.tls.clone()
    }

    /// All that a reload cannot change.
    pub(super) fn shape(&self) -> String {
        format!("{self} {:?}", self.proxies)
    }

    /// Whether a loopback URL leads to this listener.
    pub(super) fn is_at(&self, id: &Identifier) -> bool {
        let own = self.address;
        loopback_address(id)
            .is_some_and(|it| it == own || (own.ip().is_unspecified() && it.port() == own.port()))
    }

    /// A warning if `id` is plain http at another port, with no declared proxy to lead here.
    pub(super) fn missed_by(&self, id: &Identifier) -> Option<String> {
        let Self { address, table, place, proxies, .. } = self;
        let is_direct = !id.is_https() && proxies.is_empty();
        (is_direct && loopback_address(id)?.port() != address.port()).then(|| {
            format!("{place}: the {table} listens on {address}, but is called at {id}; give both the same port, unless something forwards one to the other")
        })
    }

    pub(super) fn apart_from(&self, other: &Self) -> Result<()> {
        let Self { address, table, place, .. } = self;
        let (own, others) = (address.ip(), other.address.ip());
        let overlap = own == others || own.is_unspecified() || others.is_unspecified();
        anyhow::ensure!(
            !overlap || address.port() != other.address.port(),
            "{place}: the {table} and the {} would both listen on {address}; give each its own port",
            other.table
        );
        Ok(())
    }

    fn descriptors(&self) -> usize {
        let shares = DescriptorShares::of_process();
        match self.table {
            "server" | "server.public" => shares.server,
            "gateway" => shares.gateway,
            _ => shares.monitoring,
        }
    }

    /// A line for the summary, if the limit on open files allows fewer than `connections`.
    pub(super) fn fewer_than(&self, connections: usize) -> Option<String> {
        let (table, most) = (self.table, self.descriptors());
        (most < connections).then(|| {
            format!("limit     {most} connections at the {table}, by the hard limit on open files")
        })
    }

    pub fn bind(&self) -> Result<Listener> {
        let Self { address, tls, proxies, table, place } = self;
        let listener = Listener::bind(*address, tls.clone(), proxies);
        listener.map(|it| it.with_descriptors(self.descriptors())).map_err(|error| {
            let key = match *table {
                "metrics" => "`metrics_listen`".to_owned(),
                _ => format!("`listen` under [{table}]"),
            };
            anyhow!(
                "{place}: the {table} cannot listen on {address}: {error}; \
                 free that port, or set {key} to another"
            )
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transport = match (&self.tls, self.proxies.is_empty()) {
            (Some(_), _) => "with TLS",
            (None, false) => "behind a proxy",
            (None, true) => "in plain HTTP",
        };
        write!(formatter, "on {}, {transport}", self.address)
    }
}
