-- One row, once a pruning pass has run. It keeps a clock that is wrong for a while from deleting
-- what still counts.
CREATE TABLE pruning_clock (
    id BIGINT PRIMARY KEY,
    -- What the clock said at the last pass, and the latest that it has ever said.
    read_at BIGINT NOT NULL,
    latest BIGINT NOT NULL,
    -- The time that is known to have come.
    certain BIGINT NOT NULL,
    -- A later time that the clock has claimed, and for how many passes it has kept to that.
    claimed BIGINT NOT NULL,
    passes BIGINT NOT NULL
);
