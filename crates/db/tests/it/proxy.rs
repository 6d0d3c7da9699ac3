//! A loopback TCP proxy that can fail as a network does.

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::place::Place;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Connections are closed, as by a server that stops.
    Down,
    /// Connections stay open and never carry anything again.
    Silent,
}

/// The database's URL by way of the proxy, and the proxy's switch.
pub async fn start(place: &Place) -> (String, watch::Sender<Link>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = place.address().to_owned();
    let url = place.location.replace(&server, &listener.local_addr().unwrap().to_string());
    let (switch, link) = watch::channel(Link::Up);
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(carry(near, TcpStream::connect(&server).await.unwrap(), link.clone()));
        }
    });
    (url, switch)
}

async fn carry(mut near: TcpStream, mut far: TcpStream, mut link: watch::Receiver<Link>) {
    let is_silent = tokio::select! {
        biased;
        fault = link.wait_for(|link| *link != Link::Up) => fault.is_ok_and(|link| *link == Link::Silent),
        _ = copy_bidirectional(&mut near, &mut far) => false,
    };
    if is_silent {
        std::future::pending::<()>().await;
    }
}
