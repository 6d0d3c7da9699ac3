-- Keys that seal other parties' credentials. The newest of a purpose seals, and all of them open.
CREATE TABLE sealing_keys (
    purpose TEXT NOT NULL,
    serial BIGINT NOT NULL,
    sealed TEXT NOT NULL,
    PRIMARY KEY (purpose, serial)
);
