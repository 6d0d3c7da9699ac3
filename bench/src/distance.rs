//! What a millisecond between Sayso and PostgreSQL costs.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::Bench;
use crate::contest::contest;
use crate::deployment::{Deployment, Engine, Layout};
use crate::figures::Table;
use crate::load::Load;
use crate::requests::{in_rotation, purchase};

pub const HEADINGS: [&str; 4] = ["work", "PostgreSQL", "1 ms away", "ratio"];

/// All of a round trip's delay is on the way there.
const DELAY: Duration = Duration::from_millis(1);
const WORKS: usize = 1000;
/// For each second of a run.
const CHALLENGES: usize = 2000;

type WithWorks = (Vec<String>, Deployment);

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let Bench { options, upstream, .. } = bench;
    let start = async |engine| {
        let sayso = Deployment::start(bench, engine, Layout::Whole).await?;
        sayso.set_allowances()?;
        anyhow::Ok((sayso.works(WORKS).await?, sayso))
    };
    let (near, far) = (start(Engine::Postgres).await?, start(Engine::DistantPostgres).await?);
    let mut compare = async |work: &str, load: &dyn Fn(&WithWorks) -> Result<Load>| {
        let prepare = async |it| load(if it == 0 { &near } else { &far });
        let [near, far] = contest(options, work, ["near", "far"], Duration::ZERO, prepare).await?;
        table.add(&[work, &near.as_rate(), &far.as_rate(), &far.over(&near).as_ratio()]);
        anyhow::Ok(())
    };
    compare("A charge, on one of 1,000 works", &|(works, it)| {
        Ok(in_rotation(it.gateway_port, works, purchase))
    })
    .await?;
    compare("Whole approval", &|(_, it)| {
        it.approvals(upstream, CHALLENGES * options.seconds as usize)
    })
    .await?;
    compare("Client credentials", &|(_, it)| Ok(it.client_credentials(upstream.id.as_str()))).await
}

/// A port that leads to `port`. It runs on threads, as Tokio's timers are too coarse.
pub fn delay_to(port: u16) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let own = listener.local_addr()?.port();
    thread::spawn(move || {
        for client in listener.incoming() {
            let (client, server) = (client?, TcpStream::connect(("127.0.0.1", port))?);
            pass(server.try_clone()?, client.try_clone()?, Duration::ZERO)?;
            pass(client, server, DELAY)?;
        }
        anyhow::Ok(())
    });
    Ok(own)
}

fn pass(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> Result<()> {
    to.set_nodelay(true)?;
    let (sender, under_way) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now(), buffer.split_at(length).0.to_vec()));
        }
    });
    thread::spawn(move || {
        for (read_at, bytes) in under_way {
            thread::sleep(delay.saturating_sub(read_at.elapsed()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Both)
    });
    Ok(())
}
