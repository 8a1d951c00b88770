-- +goose Up

CREATE TABLE run_groups (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    name          TEXT NOT NULL,
    user_name     TEXT NOT NULL,
    state         TEXT NOT NULL,
    in_order      BOOLEAN NOT NULL,
    size          INTEGER NOT NULL,
    succeeded     INTEGER NOT NULL,
    failed        INTEGER NOT NULL,
    cancelled     INTEGER NOT NULL,
    culprit       TEXT NOT NULL,
    cancel_reason TEXT NOT NULL,
    request_key   TEXT,
    digest        TEXT NOT NULL,
    created_at    BIGINT NOT NULL,
    started_at    BIGINT,
    ended_at      BIGINT,
    UNIQUE (user_name, request_key)
);

-- The runs of one spec, until all have ended. They have consecutive ids, of which the first is the stage's.
CREATE TABLE stages (
    id            BIGINT PRIMARY KEY,
    group_id      BIGINT REFERENCES run_groups (id) ON DELETE CASCADE,
    user_name     TEXT NOT NULL,
    size          INTEGER NOT NULL,
    unstored      INTEGER NOT NULL,
    gated         INTEGER NOT NULL,
    unfinished    INTEGER NOT NULL,
    max_parallel  INTEGER NOT NULL,
    unmet         INTEGER NOT NULL,
    ready_at      BIGINT NOT NULL,
    gate_reason   TEXT NOT NULL,
    culprit       TEXT NOT NULL,
    cancel_reason TEXT NOT NULL,
    forced        BOOLEAN NOT NULL,
    cancel_from   BIGINT NOT NULL,
    template      TEXT
);
CREATE INDEX stages_by_group ON stages (group_id, id) WHERE group_id IS NOT NULL;
CREATE INDEX stages_open ON stages (id) WHERE unmet = 0 AND (gated > 0 OR max_parallel > 0) OR cancel_from > 0;
CREATE INDEX stages_unsettled ON stages (id) WHERE unstored > 0 OR cancel_from > 0;

-- What a stage still waits for: the run, or the whole stage, that has the id.
CREATE TABLE dependencies (
    on_id    BIGINT NOT NULL,
    on_stage BOOLEAN NOT NULL,
    stage_id BIGINT NOT NULL REFERENCES stages (id) ON DELETE CASCADE,
    PRIMARY KEY (on_id, on_stage, stage_id)
);
CREATE INDEX dependencies_by_stage ON dependencies (stage_id);

-- Keeps uploads for the runs that are not stored yet.
CREATE TABLE stage_inputs (
    stage_id BIGINT NOT NULL REFERENCES stages (id) ON DELETE CASCADE,
    ref      TEXT NOT NULL REFERENCES blobs (ref),
    PRIMARY KEY (stage_id, ref)
);
CREATE INDEX stage_inputs_by_ref ON stage_inputs (ref);

ALTER TABLE runs ADD COLUMN group_id BIGINT;
ALTER TABLE runs ADD COLUMN stage_id BIGINT;
ALTER TABLE runs ADD COLUMN parameters TEXT;
-- Set while a queued run's stage keeps it from the scheduler.
ALTER TABLE runs ADD COLUMN gated BOOLEAN NOT NULL DEFAULT FALSE;
-- Set once an after has named the run by its id.
ALTER TABLE runs ADD COLUMN awaited BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX runs_by_group ON runs (group_id, id) WHERE group_id IS NOT NULL;
CREATE INDEX runs_gated ON runs (stage_id, priority DESC, id) WHERE gated;
