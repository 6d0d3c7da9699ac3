//! An HTTP server on loopback that keeps every request that it receives.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use http::{HeaderMap, Method};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub struct Upstream {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    task: JoinHandle<()>,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub method: Method,
    /// The path and query, as sent.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Upstream {
    pub async fn start(router: Router) -> Self {
        let received = Arc::<Mutex<Vec<_>>>::default();
        let kept = Arc::clone(&received);
        let record = move |request: Request, next: Next| {
            let kept = Arc::clone(&kept);
            async move {
                let (head, body) = request.into_parts();
                let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
                kept.lock().unwrap().push(Received {
                    method: head.method.clone(),
                    target: head.uri.to_string(),
                    headers: head.headers.clone(),
                    body: body.clone(),
                });
                next.run(Request::from_parts(head, body.into())).await
            }
        };
        let router = router.layer(from_fn(record));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, received, task }
    }

    /// Oldest first.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn assert_all_name_sayso(&self) {
        let (received, own) = (self.received(), concat!("Sayso/", env!("CARGO_PKG_VERSION")));
        let names_it = |it: &Received| it.headers.get("user-agent").is_some_and(|it| it == own);
        assert!(!received.is_empty() && received.iter().all(names_it), "{received:?}");
    }

    /// Refuses new connections.
    pub async fn stop(&mut self) {
        self.task.abort();
        let _ = (&mut self.task).await;
    }
}
