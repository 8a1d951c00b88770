-- +goose Up

-- The finished files that a node last sent of an attempt under way.
CREATE TABLE snapshots (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    node       TEXT NOT NULL,
    files      TEXT NOT NULL,
    PRIMARY KEY (attempt_id, node)
);

-- The blobs of a node's snapshot, which have no round, and of its try at the next one.
CREATE TABLE snapshot_blobs (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    node       TEXT NOT NULL,
    ref        TEXT NOT NULL REFERENCES blobs (ref),
    size       BIGINT NOT NULL,
    round      BIGINT,
    PRIMARY KEY (attempt_id, node, ref)
);
CREATE INDEX snapshot_blobs_by_ref ON snapshot_blobs (ref);
CREATE INDEX snapshot_blobs_by_round ON snapshot_blobs (attempt_id, node, round);

-- Set on a kept file that later attempts get from the snapshot of a lost node.
ALTER TABLE artifacts ADD COLUMN snapshot BOOLEAN NOT NULL DEFAULT FALSE;
