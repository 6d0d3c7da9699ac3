-- What has been charged against one field of one instance, in millionths of the field's unit.
CREATE TABLE totals (
    reference TEXT NOT NULL,
    field TEXT NOT NULL,
    -- Both are 0 for a total, which has no period.
    period_start BIGINT NOT NULL,
    period_end BIGINT NOT NULL,
    spent BIGINT NOT NULL CHECK (spent >= 0),
    version BIGINT NOT NULL,
    -- The resource that has yet to tell the server of the latest change.
    reporter TEXT,
    -- The end of its period, or else of its work. Null if the server did not say.
    expires_at BIGINT,
    PRIMARY KEY (reference, field, period_start, period_end)
);
CREATE INDEX unreported_totals ON totals (reporter, reference) WHERE reporter IS NOT NULL;
CREATE INDEX totals_by_expiry ON totals (expires_at);

CREATE TABLE charges (
    id TEXT PRIMARY KEY,
    resource TEXT NOT NULL,
    detail TEXT NOT NULL,
    -- open, kept or released. An open charge counts against its totals.
    state TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- From then on nobody is waiting for the answer, so an open charge's outcome is unknown.
    answer_by BIGINT NOT NULL
);
CREATE INDEX open_charges ON charges (answer_by) WHERE state = 'open';
CREATE INDEX settled_charges ON charges (answer_by) WHERE state <> 'open';
