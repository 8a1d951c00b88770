-- +goose Up

-- What ingest has learned from an attempt's output, for the scheduler to act on.
-- A fact with a repeat_key stays after it is applied, so that its repeats are not recorded.
CREATE TABLE facts (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    process    INTEGER NOT NULL,
    at         BIGINT NOT NULL,
    repeat_key TEXT,
    applied    BOOLEAN NOT NULL DEFAULT FALSE,
    body       TEXT NOT NULL
);
CREATE INDEX facts_by_key ON facts (attempt_id, repeat_key);
CREATE INDEX facts_pending ON facts (attempt_id, id) WHERE NOT applied;

-- Set once no node works on the attempt any more. Until it has ended too, it awaits its verdict.
ALTER TABLE attempts ADD COLUMN done_at BIGINT;
CREATE INDEX attempts_unjudged ON attempts (id) WHERE done_at IS NOT NULL AND ended_at IS NULL;

-- Both "null" and "[]" are too short to hold a drain.
CREATE INDEX nodes_refused ON nodes (name) WHERE length(refused_drains) > 4;
CREATE INDEX nodes_disconnected ON nodes (name) WHERE NOT connected;
