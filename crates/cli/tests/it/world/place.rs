//! Ports and a database that no other test uses.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A free TCP port below the ephemeral range, where no outgoing connection can take it.
pub struct Port {
    pub number: u16,
    /// Holding the same UDP port keeps other tests off it, also in other processes.
    _claim: UdpSocket,
}

impl Port {
    pub fn free() -> Self {
        let [port] = Self::in_a_row();
        port
    }

    pub fn in_a_row<const N: usize>() -> [Self; N] {
        let claim = |number| {
            let _claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok().map(|_| Self { number, _claim })
        };
        let row = |first: u16| Vec::from_iter((first..).take(N).filter_map(claim)).try_into().ok();
        (0..1000).find_map(|_| row(fastrand::u16(10100..20000))).expect("no port is free")
    }
}

/// The value of `database` in the configuration.
pub async fn fresh_database() -> String {
    let Ok(admin) = std::env::var("SAYSO_TEST_POSTGRES") else { return "sayso.db".to_owned() };
    let (client, connection) =
        tokio_postgres::connect(&admin, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let name = format!("test_{}", fastrand::u64(..));
    client.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
    format!("{}/{name}", admin.rsplit_once('/').unwrap().0)
}
