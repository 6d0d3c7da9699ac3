//! Keeping a URL that a stranger chose from leading into the operator's own network.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper_util::client::legacy::connect::dns::Name;
use ipnet::{Ipv4Net, Ipv6Net};

pub(crate) const NOT_PUBLIC: &str = "its host has no public address";

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}

/// From IANA's registry of special-purpose addresses.
const SPECIAL_V4: [Ipv4Net; 15] = [
    v4([0, 0, 0, 0], 8),
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([127, 0, 0, 0], 8),
    // Not in the registry: Azure's platform services, as seen from inside a machine.
    v4([168, 63, 129, 16], 32),
    v4([169, 254, 0, 0], 16),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 0, 2, 0], 24),
    v4([192, 88, 99, 0], 24),
    v4([192, 168, 0, 0], 16),
    v4([198, 18, 0, 0], 15),
    v4([198, 51, 100, 0], 24),
    v4([203, 0, 113, 0], 24),
    // Multicast, reserved and broadcast.
    v4([224, 0, 0, 0], 3),
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);

/// Protocol assignments such as Teredo, documentation, 6to4, and documentation again.
const SPECIAL_V6: [Ipv6Net; 4] =
    [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];

/// How a host with only IPv6 reaches the IPv4 address in the last 32 bits (RFC 6052).
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

/// Whether the address is one of the internet at large.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|net| net.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            let [.., a, b, c, d] = address.octets();
            is_public([a, b, c, d].into())
        }
        IpAddr::V6(address) => {
            GLOBAL_V6.contains(&address) && !SPECIAL_V6.iter().any(|net| net.contains(&address))
        }
    }
}

/// Whether the internet at large can find the host by this name.
pub async fn is_public_name(name: &str) -> bool {
    Addresses::Public.resolve(name).await.is_ok()
}

/// Whether this name has addresses here, and not all are public. Behind a proxy it may have none.
pub async fn is_private_name(name: &str) -> bool {
    Addresses::Any
        .resolve(name)
        .await
        .is_ok_and(|all| all.into_iter().any(|it| !is_public(it.ip())))
}

/// The addresses that may be connected to. It is also the resolver, so the address that passes is
/// the one that is used, however a name's answers change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Addresses {
    Any,
    Public,
    PublicAndLoopback,
}

impl Addresses {
    pub fn include(self, address: IpAddr) -> bool {
        match self {
            Self::Any => true,
            Self::Public => is_public(address),
            Self::PublicAndLoopback => is_public(address) || address.is_loopback(),
        }
    }

    pub async fn resolve(self, name: &str) -> io::Result<std::vec::IntoIter<SocketAddr>> {
        let found = tokio::net::lookup_host((name, 0)).await;
        let found = match self {
            Self::Any => return Ok(Vec::from_iter(found?).into_iter()),
            // A stranger does not learn which inside names exist.
            _ => found.into_iter().flatten(),
        };
        let allowed = Vec::from_iter(found.filter(|it| self.include(it.ip())));
        if allowed.is_empty() { Err(io::Error::other(NOT_PUBLIC)) } else { Ok(allowed.into_iter()) }
    }
}

impl tower::Service<Name> for Addresses {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let addresses = *self;
        Box::pin(async move { addresses.resolve(name.as_str()).await })
    }
}
