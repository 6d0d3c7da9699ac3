-- A person's own account at the service behind a resource.
CREATE TABLE accounts (
    id TEXT PRIMARY KEY,
    sub TEXT NOT NULL REFERENCES people,
    resource TEXT NOT NULL,
    -- A hash of where its tokens go. Under other settings they are sent nowhere.
    service TEXT NOT NULL,
    name TEXT,
    -- `linked`, `lapsed`, or `unlinked` while it waits to be revoked.
    state TEXT NOT NULL,
    sealed TEXT NOT NULL,
    -- Counts its access tokens.
    serial BIGINT NOT NULL DEFAULT 0,
    renew_at BIGINT,
    expires_at BIGINT,
    -- While a node is refreshing or revoking it.
    leased_until BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    retry_at BIGINT NOT NULL DEFAULT 0,
    linked_at BIGINT NOT NULL,
    unlinked_at BIGINT
);
CREATE UNIQUE INDEX live_accounts ON accounts (sub, resource) WHERE unlinked_at IS NULL;
CREATE INDEX unlinked_accounts ON accounts (unlinked_at) WHERE unlinked_at IS NOT NULL;

-- For a message that is about no request, its words. `approval_id` then names what it is about.
ALTER TABLE outbox ADD COLUMN alert TEXT;
