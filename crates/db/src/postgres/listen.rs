//! Hearing at once that another node has written events. The poll finds whatever this misses.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::ANSWER_TIMEOUT;
use super::session::Sessions;
use crate::events::Watchers;
use crate::{Error, Result};

pub(super) const NOTIFY_AND_COMMIT: &str = "NOTIFY sayso_events; COMMIT";
const LISTEN: &str = "LISTEN sayso_events";

const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// Ends behind a pooler, where notifications would go to whichever client has the session.
pub(super) async fn run(
    config: Config,
    tls: MakeRustlsConnect,
    sessions: Arc<Sessions>,
    watchers: Arc<Watchers>,
) {
    while !sessions.are_pooled() {
        if let Err(error) = listen(&config, tls.clone(), &sessions, &watchers).await {
            tracing::debug!(%error, "not listening for other nodes' events; polling goes on");
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn listen(
    config: &Config,
    tls: MakeRustlsConnect,
    sessions: &Sessions,
    watchers: &Watchers,
) -> Result<()> {
    let connecting = timeout(ANSWER_TIMEOUT, config.connect(tls));
    let (client, mut connection) = connecting.await.map_err(|_| Error::Timeout)??;
    let receive = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(_) = message? {
                watchers.look_now();
            }
        }
        Ok(())
    };
    // Listening again changes nothing, and shows whether the server can still be heard.
    let check = async {
        let is_ours = timeout(ANSWER_TIMEOUT, sessions.is_ours(&client));
        if !is_ours.await.map_err(|_| Error::Timeout)?? {
            return Ok(());
        }
        loop {
            let answer = timeout(ANSWER_TIMEOUT, client.batch_execute(LISTEN));
            answer.await.map_err(|_| Error::Timeout)??;
            sleep(CHECK_INTERVAL).await;
        }
    };
    tokio::select! {
        ended = receive => ended,
        failed = check => failed,
    }
}
