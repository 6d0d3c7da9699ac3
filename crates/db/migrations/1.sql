-- One row. Writers lock it to number their events, so events commit in order and none is skipped.
CREATE TABLE event_counter (last_seq BIGINT NOT NULL);
INSERT INTO event_counter (last_seq) VALUES (0);

CREATE TABLE events (
    seq BIGINT PRIMARY KEY,
    topic TEXT NOT NULL,
    subject TEXT NOT NULL,
    audience TEXT,
    detail TEXT,
    keep_until BIGINT NOT NULL
);
-- Most events have no detail and only wake a waiter, so nobody looks them up.
CREATE INDEX events_by_subject ON events (topic, subject) WHERE detail IS NOT NULL;
CREATE INDEX events_by_topic ON events (topic, seq) WHERE detail IS NOT NULL;
CREATE INDEX events_by_expiry ON events (keep_until);

-- Hashes of things that are good once, such as the `jti` of a challenge.
CREATE TABLE used_once (
    hash TEXT PRIMARY KEY,
    keep_until BIGINT NOT NULL
);
CREATE INDEX used_once_by_expiry ON used_once (keep_until);

CREATE TABLE signing_keys (
    id TEXT PRIMARY KEY,
    purpose TEXT NOT NULL,
    sealed TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    signs_from BIGINT NOT NULL,
    -- Set once the key has a successor.
    published_until BIGINT
);
