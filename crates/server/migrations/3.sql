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

-- The periods around the last change of `time_zone`, as JSON.
ALTER TABLE people ADD COLUMN periods TEXT;
-- 1 once the person has set their zone, which a login then leaves alone.
ALTER TABLE people ADD COLUMN is_zone_chosen BIGINT NOT NULL DEFAULT 0;

-- A changed allowance is a new row.
CREATE TABLE allowances (
    id TEXT PRIMARY KEY,
    -- A person, a group or a client.
    holder TEXT NOT NULL,
    -- 1 if its person set it, and 0 if an operator did.
    is_own BIGINT NOT NULL,
    currency TEXT NOT NULL,
    -- In millionths.
    amount BIGINT NOT NULL,
    period TEXT NOT NULL,
    ledger TEXT NOT NULL,
    cover TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX allowances_by_holder ON allowances (holder);

-- What agents did. A row for something that will run out has that time, and goes if it ends sooner.
CREATE TABLE activity (
    id TEXT PRIMARY KEY,
    principal TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    client_id TEXT NOT NULL,
    resource TEXT NOT NULL,
    work_id TEXT,
    description TEXT NOT NULL,
    -- The description in lower case.
    search TEXT NOT NULL,
    ledger TEXT NOT NULL DEFAULT '',
    tags TEXT,
    currency TEXT,
    amount BIGINT NOT NULL DEFAULT 0,
    spent BIGINT NOT NULL DEFAULT 0,
    version BIGINT NOT NULL DEFAULT 0,
    -- Until when it may need the person: it is uncertain, has paused a work, or is a refusal.
    open_until BIGINT,
    detail TEXT
);
CREATE INDEX activity_by_principal ON activity (principal, created_at, id);
CREATE INDEX activity_by_work ON activity (work_id, created_at, id) WHERE work_id IS NOT NULL;
CREATE INDEX activity_by_time ON activity (created_at);
CREATE INDEX open_activity ON activity (principal, open_until) WHERE open_until IS NOT NULL;
INSERT INTO activity (id, principal, created_at, kind, state, client_id, resource, work_id, description, search)
SELECT instances.id, instances.principal, instances.expires_at, 'work', 'expired', instances.client_id,
    approvals.resource, instances.id, summary, LOWER(summary)
FROM instances JOIN approvals ON approvals.id = evidence_ref JOIN audit ON audit.id = evidence_ref
WHERE parent_id IS NULL AND ended_at IS NULL AND event = 'work.approved';
INSERT INTO activity (id, principal, created_at, kind, state, client_id, resource, description, search)
SELECT audit.id, approvals.principal, audit.created_at, 'step', SUBSTR(event, 6), approvals.client_id,
    resource, summary, LOWER(summary)
FROM audit JOIN approvals ON approvals.id = audit.id
WHERE event IN ('step.approved', 'step.denied');

-- The charges in `activity`, added up by the quarter of an hour, in which every time zone's day starts.
CREATE TABLE spending (
    principal TEXT NOT NULL,
    slot BIGINT NOT NULL,
    -- A hash of the next three.
    sort TEXT NOT NULL,
    ledger TEXT NOT NULL,
    currency TEXT NOT NULL,
    tags TEXT NOT NULL,
    spent BIGINT NOT NULL,
    PRIMARY KEY (principal, slot, sort)
);
CREATE INDEX spending_by_slot ON spending (slot);

-- What whoever denied it wrote for the agent.
ALTER TABLE approvals ADD COLUMN note TEXT;
-- The ids of the works that it ended, as JSON.
ALTER TABLE guardrails ADD COLUMN ended_works TEXT;
CREATE INDEX open_works ON instances (principal, created_at, id, expires_at)
WHERE parent_id IS NULL AND ended_at IS NULL;
CREATE INDEX open_works_for_others ON instances (approver, created_at, id, expires_at)
WHERE parent_id IS NULL AND ended_at IS NULL AND approver <> 'person:' || principal;

CREATE INDEX plans ON instances (principal, client_id, expires_at)
WHERE type = 'api_calls' AND parent_id IS NULL;
-- Until when an approved step lets like ones pass.
ALTER TABLE approvals ADD COLUMN reusable_until BIGINT;
CREATE INDEX reusable_approvals ON approvals (principal, reusable_until) WHERE reusable_until IS NOT NULL;

-- Each tool that a server of a group has offered a person.
CREATE TABLE tools (
    sub TEXT NOT NULL REFERENCES people,
    resource TEXT NOT NULL,
    server TEXT NOT NULL,
    name TEXT NOT NULL,
    -- The definition that was reviewed, or else seen first, and its hash.
    known TEXT NOT NULL,
    known_hash TEXT NOT NULL,
    -- The present one, or NULL while the server does not list the tool.
    latest TEXT,
    latest_hash TEXT,
    -- Of the configuration and of the person: `safe`, `ask` or `hidden`, as JSON.
    rule TEXT,
    choice TEXT,
    PRIMARY KEY (sub, resource, server, name)
);

CREATE INDEX open_approvals_by_principal ON approvals (principal, expires_at) WHERE state IN ('pending', 'approved');
CREATE INDEX guardrails_by_person ON guardrails ((COALESCE(sub, '')), type) WHERE ended_at IS NULL;
-- It had everyone's guardrails under a few types, so nodes of 0.1 lose nothing by a scan.
DROP INDEX open_guardrails;
