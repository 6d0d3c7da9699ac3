//! Clients that connect and then stall. These tests move the runtime's clock in place of waiting.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time;

use super::nodes::address;
use super::{LIVE, browse, held_tip};
use crate::works::shop::{Shop, budget};
use crate::works::upstream::tip;
use crate::world::{World, eventually};

async fn begin(origin: &str, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address(origin)).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// What arrives before the server hangs up, which it must within some minutes.
async fn last_words(mut stream: TcpStream) -> String {
    let mut reading = pin!(async {
        let mut text = String::new();
        stream.read_to_string(&mut text).await.unwrap();
        text
    });
    for _ in 0..60 {
        // Not raced with the reading: a clock left paused would run out every later timeout.
        time::pause();
        time::advance(Duration::from_secs(5)).await;
        time::resume();
        if let Ok(text) = time::timeout(Duration::from_millis(10), &mut reading).await {
            return text;
        }
    }
    panic!("the connection is still open");
}

#[tokio::test]
async fn a_handshake_or_a_head_that_never_ends_is_cut_off() {
    let world = World::setup().tls().start().await;
    assert_eq!(last_words(begin(&world.issuer, "").await).await, "");
    let world = World::start().await;
    assert_eq!(last_words(begin(&world.issuer, "GET /jwks HTTP/1.1\r\nhost").await).await, "");
}

#[tokio::test]
async fn an_idle_connection_is_kept_for_as_long_as_is_set() {
    let world = World::setup().toml("[operation]\nidle_timeout = 620").start().await;
    let request = format!("GET {LIVE} HTTP/1.1\r\nhost: a\r\n\r\n");
    let mut stream = begin(&world.issuer, &request).await;
    stream.read_u8().await.unwrap();
    let pass = async |seconds| {
        time::pause();
        time::advance(Duration::from_secs(seconds)).await;
        time::resume();
    };
    pass(600).await;
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answers = String::new();
    while !answers.contains("HTTP/1.1 200") {
        answers.push(stream.read_u8().await.unwrap().into());
    }
    pass(600).await;
    last_words(stream).await;
}

#[tokio::test]
async fn a_body_that_never_comes_gets_408_and_reaches_no_api() {
    let shop = Shop::start().await;
    let head = "POST /token HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\
                content-type: application/x-www-form-urlencoded\r\n\r\n";
    let call = tip(1).header("expect", "100-continue");
    let mut streams =
        [begin(&shop.world.issuer, head).await, shop.write_head(&shop.token, &call).await];
    for stream in &mut streams {
        stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
    }
    shop.send(&browse()).await.ok();
    for stream in streams {
        let answer = last_words(stream).await;
        assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    }
    assert!(shop.acts().is_empty());
}

#[tokio::test]
async fn one_address_cannot_take_every_connection_and_its_idle_ones_give_way() {
    let shop = Shop::with("[operation.limits]\nconnections = 4").await;
    let (work, gateway) = (shop.work(&budget(100)).await, &shop.world.gateway);
    let is_served = async || shop.world.http.get(format!("{gateway}{LIVE}")).send().await.is_ok();
    let mut idle = [begin(gateway, "").await, begin(gateway, "GET / HTTP/1.1\r\n").await];
    let busy = join_all((0..2).map(async |_| shop.status(&work, &held_tip(201)).await));
    let meanwhile = async {
        shop.until_acts(2).await;
        for stream in &mut idle {
            assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
        }
        assert!(!is_served().await);
        shop.resume().await;
        shop.resume().await;
    };
    assert_eq!(tokio::join!(busy, meanwhile).0, [201, 201]);
    eventually(is_served).await;
}
