-- +goose Up

CREATE TABLE schedules (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    name         TEXT NOT NULL UNIQUE,
    user_name    TEXT NOT NULL,
    by_admin     BOOLEAN NOT NULL,
    cron         TEXT NOT NULL,
    time_zone    TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    next_tick    BIGINT NOT NULL,
    last_tick    BIGINT,
    last_outcome TEXT NOT NULL,
    last_reason  TEXT NOT NULL,
    last_group   BIGINT REFERENCES run_groups (id) ON DELETE SET NULL,
    submitted    BIGINT NOT NULL
);
CREATE INDEX schedules_by_next_tick ON schedules (next_tick);

-- A schedule's specs, as a JSON list. They are apart from the row that each tick rewrites.
CREATE TABLE schedule_specs (
    schedule_id BIGINT PRIMARY KEY REFERENCES schedules (id) ON DELETE CASCADE,
    specs       TEXT NOT NULL
);

-- Keeps uploads for the ticks to come.
CREATE TABLE schedule_inputs (
    schedule_id BIGINT NOT NULL REFERENCES schedules (id) ON DELETE CASCADE,
    ref         TEXT NOT NULL REFERENCES blobs (ref),
    PRIMARY KEY (schedule_id, ref)
);
CREATE INDEX schedule_inputs_by_ref ON schedule_inputs (ref);
