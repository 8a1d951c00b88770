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
ALTER TABLE quotas ALTER COLUMN slots DROP NOT NULL;
ALTER TABLE quotas ADD COLUMN cpus INTEGER;
ALTER TABLE quotas ADD COLUMN memory BIGINT;
