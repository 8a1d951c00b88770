-- +goose Up

-- What a node offers besides its slots. Both are 0 if its worker does not say.
ALTER TABLE nodes ADD COLUMN cpus INTEGER NOT NULL DEFAULT 0;
ALTER TABLE nodes ADD COLUMN memory BIGINT NOT NULL DEFAULT 0;

-- What an allocation holds besides its slots, until it is done.
ALTER TABLE shares ADD COLUMN cpus INTEGER NOT NULL DEFAULT 0;
ALTER TABLE shares ADD COLUMN memory BIGINT NOT NULL DEFAULT 0;
ALTER TABLE shares ADD COLUMN unstated_cpus INTEGER NOT NULL DEFAULT 0;
ALTER TABLE shares ADD COLUMN slotless_ranks INTEGER NOT NULL DEFAULT 0;
CREATE INDEX shares_with_resources ON shares (node) WHERE state <> 'done' AND (cpus > 0 OR memory > 0);

-- A null sets no limit.
ALTER TABLE quotas RENAME TO slot_quotas;
CREATE TABLE quotas (
    user_name TEXT PRIMARY KEY,
    slots     INTEGER,
    cpus      INTEGER,
    memory    BIGINT
);
INSERT INTO quotas (user_name, slots) SELECT user_name, slots FROM slot_quotas;
DROP TABLE slot_quotas;
