-- +goose Up

-- When an attempt's steps were reported, thinned to a bounded size. Output writes it.
CREATE TABLE step_times (
    attempt_id TEXT PRIMARY KEY REFERENCES attempts (id) ON DELETE CASCADE,
    data       BLOB NOT NULL
);

-- Moments at which the attempt's ranks were found to hang.
ALTER TABLE attempts ADD COLUMN hangs TEXT;

-- As of the run's last attempt that ended.
ALTER TABLE runs ADD COLUMN goodput TEXT;
