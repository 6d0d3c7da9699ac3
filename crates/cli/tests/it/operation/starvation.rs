//! The process runs short of descriptors or of a reader for its log, and a person can still stop.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::nodes::address;
use super::{LIVE, Monitor};
use crate::works::shop::{Shop, budget};
use crate::world::{World, eventually};

/// Killed when dropped.
pub struct Served(pub Child);

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Serves from the binary, once a shell that `launcher` starts has run `preparation`.
pub async fn serve_after(
    world: &mut World,
    launcher: &[&str],
    preparation: &str,
    log: Stdio,
) -> Served {
    world.stop().await;
    let mut command = Command::new("env");
    command.args(launcher).args(["sh", "-c", &format!("{preparation} && exec \"$0\" serve")]);
    command.arg(env!("CARGO_BIN_EXE_sayso")).current_dir(&world.folder).stderr(log);
    let mut served = Served(command.spawn().unwrap());
    eventually(async || {
        assert!(served.0.try_wait().unwrap().is_none(), "it stopped after `{preparation}`");
        world.http.get(world.url(LIVE)).send().await.is_ok()
    })
    .await;
    served
}

#[tokio::test]
async fn a_person_can_withdraw_among_more_idle_connections_than_there_are_descriptors() {
    // This process needs that many too.
    sayso_net::DescriptorShares::of_process();
    let half_a_form = "POST /token HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\
                       content-type: application/x-www-form-urlencoded\r\n\r\na";
    for (limit, sent) in [("-Sn", ""), ("-n", ""), ("-n", half_a_form)] {
        let mut shop = Shop::start().await;
        let work = shop.work(&budget(100)).await;
        let preparation = format!("ulimit {limit} 1024");
        let _served = serve_after(&mut shop.world, &[], &preparation, Stdio::null()).await;
        let mut idle = Vec::new();
        for origin in [&shop.world.issuer, &shop.world.gateway].repeat(1100) {
            let mut stream = TcpStream::connect(address(origin)).await.unwrap();
            stream.write_all(sent.as_bytes()).await.unwrap();
            idle.push(stream);
        }
        assert_eq!(shop.withdraw(&work).await.status, 200);
        assert_eq!(shop.until_refused(&work).await.status, 403);
        let is_open = |it: &TcpStream| {
            it.try_read(&mut [0]).is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock)
        };
        // The oldest went first, and only when there was no room.
        assert!(is_open(&idle[idle.len() - 2]));
        assert_eq!(is_open(&idle[0]), limit == "-Sn");
    }
}

#[tokio::test]
async fn a_log_that_nobody_reads_stops_nothing_and_its_gaps_are_counted() {
    let monitor = Monitor::new();
    let mut shop = Shop::with(&monitor.toml()).await;
    let work = shop.work(&budget(100)).await;
    let mut served = serve_after(&mut shop.world, &[], "true", Stdio::piped()).await;
    let (world, kept_alive) = (&shop.world, reqwest::Client::builder().no_proxy().build().unwrap());
    eventually(async || {
        for _ in 0..500 {
            kept_alive.get(world.url("/nothing")).send().await.unwrap().bytes().await.unwrap();
        }
        monitor.value(world, "sayso_dropped_log_lines_total").await > Some(0)
    })
    .await;
    assert_eq!(shop.withdraw(&work).await.status, 200);

    let mut lines = BufReader::new(served.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("lines were dropped")));
    terminate(&served);
    assert!(lines.any(|line| line.ends_with("stopping")));
    assert!(served.0.wait().unwrap().success());
}

#[tokio::test]
async fn a_node_stops_although_its_log_is_full() {
    let mut world = World::start().await;
    let mut served = serve_after(&mut world, &[], "true", Stdio::piped()).await;
    for _ in 0..600 {
        world.get(&world.url("/nothing")).await;
    }
    terminate(&served);
    eventually(async || served.0.try_wait().unwrap().is_some_and(|it| it.success())).await;
}

fn terminate(served: &Served) {
    let kill = format!("kill -TERM {}", served.0.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}
