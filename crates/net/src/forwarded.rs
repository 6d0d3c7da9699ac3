//! What a request says of where it came from, which counts only from a declared proxy.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue, Request};
use ipnet::IpNet;

/// Every request has this once it is accepted, and so does its response.
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

const MAX_REQUEST_ID_BYTES: usize = 64;

/// The client's address, as an extension of each request.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub IpAddr);

impl Peer {
    /// What limits count by. One IPv6 subscriber has a whole /64.
    pub fn network(self) -> IpAddr {
        match self.0 {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }
}

pub(crate) fn is_proxy(proxies: &[IpNet], address: IpAddr) -> bool {
    proxies.iter().any(|proxy| proxy.contains(&address))
}

/// Gives a request from `address` its [`Peer`] and its id.
pub(crate) fn identify<B>(request: &mut Request<B>, address: IpAddr, proxies: &[IpNet]) {
    let peer = peer(request.headers(), address, proxies);
    request.extensions_mut().insert(peer);
    let given = request.headers().get(REQUEST_ID).filter(|id| is_plain(id.as_bytes()));
    let id = given.filter(|_| is_proxy(proxies, address)).cloned();
    // It is no secret, and only has to differ from the others.
    let made = || HeaderValue::try_from(format!("{:032x}", fastrand::u128(..))).ok();
    if let Some(id) = id.or_else(made) {
        request.headers_mut().insert(REQUEST_ID, id);
    }
}

fn is_plain(id: &[u8]) -> bool {
    (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())
        && id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}

/// Walks `X-Forwarded-For` back for as long as a declared proxy vouches for the next hop.
fn peer(headers: &HeaderMap, mut address: IpAddr, proxies: &[IpNet]) -> Peer {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    // By bytes, so that what a client wrote earlier in the line cannot spoil what a proxy added.
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    while is_proxy(proxies, address)
        && let Some(hop) = hops.next().and_then(hop_address)
    {
        address = hop.to_canonical();
    }
    Peer(address)
}

/// Some load balancers add the port.
fn hop_address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().or_else(|_| hop.parse().map(|it: SocketAddr| it.ip())).ok()
}
