//! A channel that is bounded by bytes, since one message can be as large as a million others.

use futures_util::{Stream, stream};
use tokio::sync::{mpsc, watch};

use super::wire::event::Event;

/// A message is taken while less than this is waiting, so one of any size can pass.
const MAX_BYTES: usize = 256 * 1024;
/// What a message takes up beyond its text.
const OVERHEAD_BYTES: usize = 512;

pub trait Size {
    fn size(&self) -> usize;
}

impl Size for String {
    fn size(&self) -> usize {
        self.len()
    }
}

impl Size for Event {
    fn size(&self) -> usize {
        self.line().len()
    }
}

#[derive(PartialEq, Eq)]
pub enum Refused {
    Full,
    Closed,
}

/// With its size. A channel starts with room for 32, and most carry one.
type Boxed<T> = Box<(T, usize)>;

pub struct Sender<T> {
    messages: mpsc::UnboundedSender<Boxed<T>>,
    waiting_bytes: watch::Sender<usize>,
}

pub struct Receiver<T> {
    messages: mpsc::UnboundedReceiver<Boxed<T>>,
    waiting_bytes: watch::Sender<usize>,
}

pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let ((sender, receiver), waiting_bytes) = (mpsc::unbounded_channel(), watch::Sender::new(0));
    let sender = Sender { messages: sender, waiting_bytes: waiting_bytes.clone() };
    (sender, Receiver { messages: receiver, waiting_bytes })
}

impl<T: Size> Sender<T> {
    pub async fn send(&self, message: T) -> Result<(), Refused> {
        let (size, mut changes) = (message.size() + OVERHEAD_BYTES, self.waiting_bytes.subscribe());
        while !self.reserve(size) {
            tokio::select! {
                _ = changes.changed() => {}
                () = self.closed() => return Err(Refused::Closed),
            }
        }
        self.messages.send(Box::new((message, size))).map_err(|_| Refused::Closed)
    }

    pub fn try_send(&self, message: T) -> Result<(), Refused> {
        let size = message.size() + OVERHEAD_BYTES;
        if !self.is_closed() && !self.reserve(size) {
            return Err(Refused::Full);
        }
        self.messages.send(Box::new((message, size))).map_err(|_| Refused::Closed)
    }

    pub async fn closed(&self) {
        self.messages.closed().await;
    }

    pub fn is_closed(&self) -> bool {
        self.messages.is_closed()
    }

    fn reserve(&self, size: usize) -> bool {
        self.waiting_bytes.send_if_modified(|waiting| {
            let has_room = *waiting < MAX_BYTES;
            if has_room {
                *waiting += size;
            }
            has_room
        })
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { messages: self.messages.clone(), waiting_bytes: self.waiting_bytes.clone() }
    }
}

impl<T> Receiver<T> {
    pub async fn recv(&mut self) -> Option<T> {
        let (message, size) = *self.messages.recv().await?;
        self.waiting_bytes.send_modify(|waiting| *waiting -= size);
        Some(message)
    }

    pub fn into_stream(self) -> impl Stream<Item = T> {
        stream::unfold(self, |mut receiver| async { Some((receiver.recv().await?, receiver)) })
    }
}
