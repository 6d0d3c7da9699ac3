//! Learning that the process should stop, or reload.

use std::io;
use std::path::Path;
use std::pin::Pin;

use crate::{App, Config};

pub struct Signals {
    stop: Pin<Box<dyn Future<Output = ()> + Send>>,
    reloads: Reloads,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        // At a limit on the size of files, the write then fails, and the process lives on.
        #[cfg(unix)]
        drop(tokio::signal::unix::signal(rustix::process::Signal::XFSZ.as_raw().into())?);
        Ok(Self { stop: Box::pin(stop_requested()?), reloads: Reloads::listen()? })
    }

    pub async fn reload_until_stopped(mut self, app: &App, config: &Path) {
        loop {
            tokio::select! {
                () = &mut self.stop => return,
                () = self.reloads.next() => match app.reload(load(config).await).await {
                    Ok(()) => tracing::info!("reloaded"),
                    Err(error) => tracing::error!("not reloaded; the old settings stay: {error:#}"),
                },
            }
        }
    }
}

/// Off the thread that serves, which on one core is the only one.
async fn load(path: &Path) -> anyhow::Result<Config> {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || Config::load(&path)).await?
}

/// Listens from the call, not from the first poll, so that a signal during start-up is not lost.
#[cfg(unix)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

/// Each SIGHUP. Windows has no such signal.
struct Reloads(#[cfg(unix)] tokio::signal::unix::Signal);

impl Reloads {
    fn listen() -> io::Result<Self> {
        Ok(Self(
            #[cfg(unix)]
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
        ))
    }

    async fn next(&mut self) {
        #[cfg(unix)]
        if self.0.recv().await.is_some() {
            return;
        }
        std::future::pending().await
    }
}
