CREATE TABLE people (
    sub TEXT PRIMARY KEY,
    username TEXT NOT NULL UNIQUE,
    password_hash TEXT,
    language TEXT,
    time_zone TEXT,
    created_at BIGINT NOT NULL
);

CREATE TABLE sessions (
    cookie_hash TEXT PRIMARY KEY,
    sub TEXT NOT NULL REFERENCES people,
    -- The page that the person logged in for, which counts as freshly authenticated.
    opened_for TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE attempts (
    name_hash TEXT PRIMARY KEY,
    made BIGINT NOT NULL,
    resets_at BIGINT NOT NULL
);
CREATE INDEX attempts_by_expiry ON attempts (resets_at);

CREATE TABLE clients (
    id TEXT PRIMARY KEY,
    owner TEXT REFERENCES people,
    credential TEXT NOT NULL,
    registration TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    removed_at BIGINT
);

CREATE TABLE connections (
    id TEXT PRIMARY KEY,
    sub TEXT NOT NULL REFERENCES people,
    client_id TEXT NOT NULL REFERENCES clients,
    resource TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    ended_at BIGINT
);
CREATE UNIQUE INDEX live_connections ON connections (sub, client_id, resource)
    WHERE ended_at IS NULL;

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    -- The hash of the request code or authorization code that redeems it.
    handle_hash TEXT UNIQUE,
    client_id TEXT NOT NULL REFERENCES clients,
    sub TEXT REFERENCES people,
    approver TEXT NOT NULL REFERENCES people,
    connection_id TEXT REFERENCES connections,
    resource TEXT NOT NULL,
    -- Equal for requests that ask the same. Null when the person started it in their browser.
    fingerprint TEXT,
    request TEXT NOT NULL,
    state TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    decided_at BIGINT
);
CREATE INDEX pending_approvals ON approvals (approver, expires_at) WHERE state = 'pending';
CREATE INDEX open_approvals ON approvals (expires_at) WHERE state IN ('pending', 'approved');
CREATE INDEX denied_approvals ON approvals (fingerprint, decided_at) WHERE state = 'denied';

-- A line of refresh tokens, each replacing the last.
CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    connection_id TEXT NOT NULL REFERENCES connections,
    scope TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    ended_at BIGINT
);
CREATE INDEX grants_by_connection ON grants (connection_id);

CREATE TABLE refresh_tokens (
    token_hash TEXT PRIMARY KEY,
    grant_id TEXT NOT NULL REFERENCES grants,
    expires_at BIGINT NOT NULL,
    first_used_at BIGINT
);
CREATE INDEX refresh_tokens_by_expiry ON refresh_tokens (expires_at);
