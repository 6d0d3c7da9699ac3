//! Sharing out the file descriptors that the process may have.

/// Linux's own ceiling, and then what macOS allows whatever its hard limit says.
#[cfg(unix)]
const CEILINGS: [u64; 2] = [1 << 20, 10_240];

/// How many connections each kind of listener can have, so that none starves another.
pub struct DescriptorShares {
    pub server: usize,
    pub gateway: usize,
    pub monitoring: usize,
}

impl DescriptorShares {
    /// First raises the soft limit, which is often 1,024, as far as it goes.
    pub fn of_process() -> Self {
        let limit = raise_limit();
        // For the database, programs and outbound requests.
        let kept = (limit / 16).max(256).min(limit / 2);
        let sixteenth = ((limit - kept) / 16).max(1);
        // Each of the gateway's connections can need one more, to its API.
        Self { server: 10 * sixteenth, gateway: 3 * sixteenth, monitoring: (kept / 8).max(1) }
    }
}

#[cfg(unix)]
fn raise_limit() -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let soft = current.unwrap_or(u64::MAX);
    let higher =
        CEILINGS.map(|it| it.min(maximum.unwrap_or(it))).into_iter().filter(|it| *it > soft);
    let is_set =
        |it: &u64| setrlimit(Resource::Nofile, Rlimit { current: Some(*it), maximum }).is_ok();
    higher.into_iter().find(is_set).unwrap_or(soft).try_into().unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn raise_limit() -> usize {
    usize::MAX
}
