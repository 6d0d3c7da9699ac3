-- Requests that were forwarded with an `Idempotency-Key`, and may have been carried out.
CREATE TABLE idempotency_keys (
    -- Covers the key and its holder.
    hash TEXT PRIMARY KEY,
    -- A hash of the resource, the client and the subject, and a count of that holder's keys.
    holder TEXT NOT NULL,
    seq BIGINT NOT NULL,
    -- A hash of the request.
    request TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    -- A hash of the resource and the key alone. Null if another holder had that key, and the API
    -- was sent `hash` in its place.
    sent_as TEXT,
    -- The last attempt is in progress until then, and its outcome unknown afterwards. Null once the
    -- API has said that it is done.
    answer_by BIGINT,
    -- Sealed under the master key, since an answer can hold a secret.
    answer TEXT,
    -- At an idempotent API, what the request was permitted on.
    permit TEXT,
    expires_at BIGINT NOT NULL
);
CREATE INDEX kept_answers ON idempotency_keys (holder, seq) WHERE answer IS NOT NULL;
CREATE INDEX idempotency_keys_as_sent ON idempotency_keys (sent_as);
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);

-- A bounded call's digest has a new form, so the old one cannot be compared.
UPDATE mcp_handles SET content = REPLACE(content, '"terms":{"facts":"', '"terms":{"old_facts":"')
WHERE content LIKE '%"instances":["%';
