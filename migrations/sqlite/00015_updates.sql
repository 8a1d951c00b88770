-- +goose Up

-- Who holds the run back from starting, as JSON. NULL unless it is held.
ALTER TABLE runs ADD COLUMN held_by TEXT;
-- The digest of the spec as it was submitted. It is empty until an update or a limit changes the spec.
ALTER TABLE runs ADD COLUMN request_digest TEXT NOT NULL DEFAULT '';
CREATE INDEX runs_by_user ON runs (user_name, id);

-- The tags of each run's spec. The rows outlive a deleted run, since usage counts by them.
CREATE TABLE run_tags (
    run_id BIGINT NOT NULL,
    tag    TEXT NOT NULL,
    PRIMARY KEY (run_id, tag)
);
CREATE INDEX run_tags_by_tag ON run_tags (tag, run_id);

-- Caps on what members ask for. The default has an empty user_name, and times are in nanoseconds.
CREATE TABLE limits (
    user_name    TEXT PRIMARY KEY,
    max_priority INTEGER,
    max_timeout  BIGINT,
    max_grace    BIGINT
);

ALTER TABLE audit ADD COLUMN detail TEXT NOT NULL DEFAULT '';
