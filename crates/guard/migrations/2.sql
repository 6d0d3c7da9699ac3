-- In whose name it is. Null until a charge of release 0.1 has been reported.
ALTER TABLE charges ADD COLUMN principal TEXT;
-- What allowances tell charges apart by, as JSON.
ALTER TABLE charges ADD COLUMN tags TEXT;
-- Null if it costs no money. `amount` is what was billed, and `spent` that less refunds, in millionths.
ALTER TABLE charges ADD COLUMN currency TEXT;
ALTER TABLE charges ADD COLUMN amount BIGINT NOT NULL DEFAULT 0;
ALTER TABLE charges ADD COLUMN spent BIGINT NOT NULL DEFAULT 0;
-- 1 for an approved step that costs nothing, and is here only for its outcome.
ALTER TABLE charges ADD COLUMN is_free BIGINT NOT NULL DEFAULT 0;
-- The API's own name for it, which a refund gives.
ALTER TABLE charges ADD COLUMN reference TEXT;
ALTER TABLE charges ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
ALTER TABLE charges ADD COLUMN is_reported BIGINT NOT NULL DEFAULT 0;
-- When to ask the API what came of it, if its rule says how.
ALTER TABLE charges ADD COLUMN check_at BIGINT;
CREATE INDEX charges_by_principal ON charges (principal, id);
CREATE INDEX charges_by_reference ON charges (resource, reference) WHERE reference IS NOT NULL;
CREATE INDEX unreported_charges ON charges (resource, id) WHERE is_reported = 0;
CREATE INDEX charges_to_check ON charges (resource, check_at) WHERE check_at IS NOT NULL;

-- A person, or an agent that has an allowance. Whatever changes their charges locks this row first.
CREATE TABLE spenders (
    id TEXT PRIMARY KEY,
    -- The sum under each allowance, and the works that are paused, as JSON.
    books TEXT NOT NULL
);
