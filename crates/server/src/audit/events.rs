//! The events that the log can hold, so that a mistyped filter is not taken for an empty log.

const DECIDED: [&str; 3] = ["step", "work", "guardrail"];
const DECISIONS: [&str; 5] = ["approved", "denied", "refused", "endorsed", "passed"];
const OTHERS: [(&str, &[&str]); 12] = [
    ("agents", &["stopped"]),
    ("charge", &["settled"]),
    ("client", &["added", "removed", "stopped", "resumed", "delegate_added", "delegate_removed"]),
    ("connection", &["approved", "denied", "refused", "ended"]),
    ("database", &["restored"]),
    ("grant", &["revoked"]),
    ("guardrail", &["added", "removed"]),
    ("key", &["rotated", "leaked", "master_changed"]),
    ("passkey", &["added", "renamed", "removed"]),
    ("task", &["completed", "withdrawn", "terminated"]),
    (
        "user",
        &[
            "added",
            "changed",
            "renamed",
            "invited",
            "invitation_accepted",
            "password_set",
            "password_removed",
            "reset",
            "disabled",
            "enabled",
        ],
    ),
    ("work", &["completed", "withdrawn", "terminated"]),
];

pub fn audit_events() -> impl Iterator<Item = String> {
    let decisions = DECIDED.map(|noun| (noun, DECISIONS.as_slice()));
    let nouns = decisions.into_iter().chain(OTHERS);
    nouns.flat_map(|(noun, verbs)| verbs.iter().map(move |verb| format!("{noun}.{verb}")))
}
