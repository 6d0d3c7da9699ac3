//! The rule for which addresses are public, as a function. Nothing here opens a socket.

use sayso_net::is_public;

#[track_caller]
fn assert_all(addresses: &str, expected: bool) {
    for address in addresses.split_whitespace() {
        assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
    }
}

const SPECIAL_V4: &str = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255
    127.0.0.1 127.255.255.255 168.63.129.16 169.254.0.0 169.254.169.254 169.254.255.255 172.16.0.0
    172.31.255.255 192.0.0.0 192.0.0.255 192.0.2.1 192.88.99.1 192.168.0.0 192.168.255.255
    198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.0 240.0.0.0 255.255.255.255";

/// Each is next to a special range.
const PUBLIC_V4: &str = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255
    128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255
    192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255";

#[test]
fn an_ipv4_address_is_judged_alike_in_each_form_that_reaches_it() {
    for (addresses, expected) in [(SPECIAL_V4, false), (PUBLIC_V4, true)] {
        for address in addresses.split_whitespace() {
            assert_all(&format!("{address} ::ffff:{address} 64:ff9b::{address}"), expected);
        }
    }
}

#[test]
fn of_ipv6_only_ordinary_global_unicast_is_public() {
    assert_all(":: ::1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 100::1 5f00::1", false);
    assert_all("fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1", false);
    assert_all("2001::1 2001:1ff::1 2001:db8::1 2002:a00:1::1 3fff::1", false);
    assert_all("2001:200::1 2001:db9::1 2003::1 2606::1 2a00::1", true);
}
