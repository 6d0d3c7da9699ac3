-- What is known of a resource beside its configuration. Never pruned.
CREATE TABLE resources (
    id TEXT PRIMARY KEY,
    -- Who was let in first, as `kind:name`.
    first_party TEXT,
    -- Whether its metadata says that all agents act there as one account. Null until that is read.
    has_shared_account BIGINT
);
INSERT INTO resources (id, first_party)
SELECT resource, 'person:' || sub FROM (
    SELECT resource, sub,
        ROW_NUMBER() OVER (PARTITION BY resource ORDER BY created_at, is_over, sub) AS place
    FROM (
        SELECT resource, sub, created_at, ended_at IS NOT NULL AS is_over FROM connections
        UNION ALL
        SELECT resource, principal, created_at, TRUE FROM approvals WHERE state = 'consumed'
    ) AS arrivals
) AS ranked
WHERE place = 1;

-- What a client's own tokens at one resource descend from, as a person's do from a connection.
CREATE TABLE client_connections (
    id TEXT PRIMARY KEY,
    client_id TEXT NOT NULL REFERENCES clients,
    resource TEXT NOT NULL,
    UNIQUE (client_id, resource)
);

-- Above zero while a change to the account has yet to be applied to what its agents hold.
ALTER TABLE people ADD COLUMN unchecked_changes BIGINT NOT NULL DEFAULT 0;
CREATE INDEX changed_people ON people (sub) WHERE unchecked_changes > 0;

-- The address that the provider vouched for at the last login. An operator can change `email`.
ALTER TABLE people ADD COLUMN company_email TEXT;
UPDATE people SET company_email = email WHERE company_issuer IS NOT NULL;

-- How many works it makes, if policy alone approved it.
ALTER TABLE approvals ADD COLUMN policy_works BIGINT NOT NULL DEFAULT 0;
CREATE INDEX approvals_by_policy ON approvals (principal, created_at) WHERE policy_works > 0;

-- Browsers in which a person has logged in. Each has a count of wrong passwords of its own.
CREATE TABLE known_browsers (
    id TEXT PRIMARY KEY,
    cookie_hash TEXT NOT NULL,
    sub TEXT NOT NULL REFERENCES people,
    expires_at BIGINT NOT NULL,
    UNIQUE (cookie_hash, sub)
);
CREATE INDEX known_browsers_by_person ON known_browsers (sub);
CREATE INDEX known_browsers_by_expiry ON known_browsers (expires_at);
INSERT INTO known_browsers (id, cookie_hash, sub, expires_at)
SELECT cookie_hash, cookie_hash, sub, expires_at FROM sessions;

-- The tokens of a grant start alike, so one whose row is gone is still known to have been replaced.
ALTER TABLE refresh_tokens ADD COLUMN family_hash TEXT;
ALTER TABLE refresh_tokens ADD COLUMN serial BIGINT NOT NULL DEFAULT 0;
CREATE INDEX refresh_tokens_by_family ON refresh_tokens (family_hash, serial);

-- The detail of a step: every value of its request. A resource leaves it here before it sends the
-- challenge. An approval keeps a small one in its own row, and a copy of a large one here.
CREATE TABLE details (
    -- The approval's id; until there is one, a hash of the resource, the client and the subject.
    owner TEXT NOT NULL,
    hash TEXT NOT NULL,
    size BIGINT NOT NULL,
    -- Null once a person has decided. It is then kept for as long as its approval.
    expires_at BIGINT,
    created_at BIGINT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (owner, hash)
);
CREATE INDEX details_by_expiry ON details (expires_at);

-- What an entry knows beside its event, as JSON. Without it, `summary` is all there is.
ALTER TABLE audit ADD COLUMN detail TEXT;
UPDATE audit SET detail = '"budget"'
WHERE event LIKE 'work.%' AND EXISTS (
    SELECT 1 FROM approvals
    WHERE request LIKE '%"kind":"budget"}' AND approvals.id = COALESCE(
        (SELECT evidence_ref FROM instances WHERE instances.id = audit.subject), audit.subject
    )
);
UPDATE audit SET detail = '"renewal"', summary = SUBSTR(summary, 24)
WHERE detail = '"budget"' AND event = 'work.withdrawn' AND summary LIKE 'Replaced by a renewal: %';
