//! The processes of one server: one for each session, and one for each owner's stateless requests.

pub mod child;
pub mod error_output;
pub mod process;

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use child::{Child, Lease};
use error_output::ErrorOutput;
use futures_util::StreamExt;
use sayso_net::Shutdown;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::account::Credential;
use super::identity::Identity;
use super::queue::{Refused, Sender};
use super::wire::Events;
use super::wire::event::{Event, Fault};
use super::{Agent, queue};
use crate::members::lock;
use crate::rules::api::Carrier;
use crate::rules::api::{Api, Program};

const MAX_PER_OWNER: usize = 4;
/// When there is no room, another owner's process gives way if it has been idle this long.
const GIVES_WAY_AFTER: Duration = Duration::from_secs(60);

/// The owner, and the session if there is one.
pub type Key = (Agent, Option<String>);

type Children = HashMap<Key, Arc<Child>>;

pub struct Pool {
    pub api: String,
    pub resource: String,
    pub program: Program,
    /// The one that takes a person's credential.
    pub variable: Option<String>,
    pub error_output: ErrorOutput,
    /// Of the last process that stopped by itself.
    pub last_words: Mutex<Option<String>>,
    children: Mutex<Children>,
    /// Those that have been replaced, and finish their calls.
    retired: Mutex<Vec<(Key, Arc<Child>)>>,
    /// These outlast a process, so that listening neither starts one nor keeps it.
    listeners: Mutex<HashMap<Key, Sender<Event>>>,
    /// Counts those that are still ending, too.
    pub room: Semaphore,
    closing: Shutdown,
}

impl Pool {
    pub fn new(api: &Api, program: Program, closing: Shutdown) -> Arc<Self> {
        Arc::new(Self {
            api: api.name.clone(),
            resource: api.own_id().canonical().to_owned(),
            error_output: ErrorOutput::new(&api.name, program.mask.clone()),
            variable: match &api.upstream.account {
                Some(Carrier::Variable(name, _)) => Some(name.clone()),
                _ => None,
            },
            room: Semaphore::new(program.processes),
            program,
            children: Mutex::default(),
            last_words: Mutex::default(),
            retired: Mutex::default(),
            listeners: Mutex::default(),
            closing,
        })
    }

    /// Starts the process if it is not running, or has another credential. That one finishes its calls.
    pub fn lease(
        self: &Arc<Self>,
        key: Key,
        identity: &Identity,
        credential: Option<Arc<Credential>>,
    ) -> Result<Lease, Fault> {
        let mut children = lock(&self.children);
        children.retain(|_, child| !child.stop.is_cancelled());
        match children.get(&key) {
            Some(child)
                if child.credential.as_ref().map(|it| &it.id)
                    == credential.as_ref().map(|it| &it.id) =>
            {
                return Ok(child.lease());
            }
            _ => {
                let mut retired = lock(&self.retired);
                retired.retain(|(_, it)| !it.stop.is_cancelled());
                let old = children.remove(&key).inspect(|it| it.retired.cancel());
                retired.extend(old.map(|it| (key.clone(), it)));
            }
        }
        self.make_room(&mut children, &key.0)?;
        let (child, input) = Child::new(credential);
        let lease = child.lease();
        children.insert(key.clone(), Arc::clone(&child));
        let accounts = identity.accounts().cloned();
        self.closing.duties.spawn(process::supervise(
            Arc::clone(self),
            key,
            child,
            input,
            accounts,
        ));
        Ok(lease)
    }

    fn make_room(&self, children: &mut Children, owner: &Agent) -> Result<(), Fault> {
        let of_person =
            |subject: &str| children.keys().filter(|it| it.0.subject == subject).count();
        let of_owner = |owner: &Agent| children.keys().filter(|it| it.0 == *owner).count();
        let (persons, owners) = (of_person(&owner.subject), of_owner(owner));
        let is_owner_full = owners >= MAX_PER_OWNER;
        // A person can register any number of clients.
        let is_person_full = persons >= (self.program.processes / 2).max(1);
        if !is_owner_full && !is_person_full && children.len() < self.program.processes {
            return Ok(());
        }
        // Whoever would still have as many as the newcomer gives way at once.
        let gives_way = |other: &Agent, idle: Duration| {
            if other == owner || is_owner_full {
                other == owner
            } else if other.subject == owner.subject {
                idle >= GIVES_WAY_AFTER || of_owner(other) > owners + 1
            } else {
                !is_person_full
                    && (idle >= GIVES_WAY_AFTER || of_person(&other.subject) > persons + 1)
            }
        };
        let idle = children.iter().filter_map(|(key, child)| Some((key, child.idle_for()?)));
        let spare = idle
            .filter(|(key, idle)| gives_way(&key.0, *idle))
            .max_by_key(|(_, idle)| *idle)
            .map(|(key, _)| key.clone());
        let child = spare.and_then(|key| children.remove(&key)).ok_or_else(|| {
            Fault::busy("this MCP server has no room for another process; try again shortly")
        })?;
        child.stop.cancel();
        Ok(())
    }

    pub fn is_running(&self, key: &Key) -> bool {
        lock(&self.children).get(key).is_some_and(|it| !it.stop.is_cancelled())
    }

    pub fn is_starting(&self, key: &Key) -> bool {
        lock(&self.children).get(key).is_some_and(|it| !it.has_spoken.load(Ordering::Relaxed))
    }

    pub fn stop(&self, key: &Key) {
        if let Some(child) = lock(&self.children).remove(key) {
            child.stop.cancel();
        }
    }

    /// Stops the process that has this call.
    pub fn abandon(&self, key: &Key, id: &str) {
        match self.retired(key, |it| it.has_call(id)) {
            Some(child) => child.stop.cancel(),
            None => self.stop(key),
        }
    }

    fn retired(&self, key: &Key, is_wanted: impl Fn(&Child) -> bool) -> Option<Arc<Child>> {
        let all = lock(&self.retired);
        let found =
            all.iter().find(|(own, it)| own == key && !it.stop.is_cancelled() && is_wanted(it));
        found.map(|(_, it)| Arc::clone(it))
    }

    /// Returns once `child` has been without a call for long enough, and can get no other.
    pub async fn until_spare(&self, child: &Child) {
        let mut usage = child.usage.subscribe();
        loop {
            let _ = usage.wait_for(|usage| usage.leases == 0).await.map(drop);
            tokio::select! {
                _ = usage.changed() => continue,
                () = sleep(self.program.idle) => {}
                () = self.closing.begun.cancelled() => {}
                () = child.retired.cancelled() => {}
            }
            let _no_new_lease = lock(&self.children);
            if child.idle_for().is_some() {
                return child.stop.cancel();
            }
        }
    }

    /// A process that has ended has no use for it.
    pub fn tell(&self, key: &Key, line: String) -> Result<(), Fault> {
        let child = self.retired(key, |it| it.is_meant_by(&line));
        let child = child.or_else(|| lock(&self.children).get(key).cloned());
        match child.map(|child| child.input.try_send(line)) {
            Some(Err(Refused::Full)) => {
                Err(Fault::busy("the MCP server is not reading; try again shortly"))
            }
            _ => Ok(()),
        }
    }

    /// Ends the session's earlier stream.
    pub fn listen(&self, key: Key) -> Events {
        let (sender, receiver) = queue::channel();
        let mut listeners = lock(&self.listeners);
        listeners.retain(|_, listener| !listener.is_closed());
        listeners.insert(key, sender);
        receiver.into_stream().map(Ok).boxed()
    }

    pub fn listener(&self, key: &Key) -> Option<Sender<Event>> {
        lock(&self.listeners).get(key).filter(|listener| !listener.is_closed()).cloned()
    }
}
