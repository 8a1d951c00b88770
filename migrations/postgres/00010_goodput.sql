-- +goose Up

-- When an attempt's steps were reported, thinned to a bounded size. Output writes it.
CREATE TABLE step_times (
    attempt_id TEXT PRIMARY KEY REFERENCES attempts (id) ON DELETE CASCADE,
    data       BYTEA NOT NULL
);

-- Moments at which the attempt's ranks were found to hang.
ALTER TABLE attempts ADD COLUMN hangs TEXT;

-- As of the run's last attempt that ended.
ALTER TABLE runs ADD COLUMN goodput TEXT;

-- The column holds zstd, and the free space lets a row be rewritten within its page.
ALTER TABLE step_times ALTER COLUMN data SET STORAGE MAIN;
ALTER TABLE step_times SET (fillfactor = 50);
