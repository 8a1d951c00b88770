-- +goose Up

-- What a node last saw of its world ranks. It changes less often than output_progress, so it has rows of its own.
CREATE TABLE summaries (
    attempt_id  TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    node        TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    data        BLOB NOT NULL,
    PRIMARY KEY (attempt_id, node)
);

-- The stacks and the profile that users last asked of an attempt.
ALTER TABLE attempts ADD COLUMN asks TEXT;

-- Set on a series that the probe measured, and the script did not report.
ALTER TABLE series ADD COLUMN probe BOOLEAN NOT NULL DEFAULT FALSE;
-- Of the probe's series: the process that last added to the attempt's, and what is added to that process's steps.
ALTER TABLE series ADD COLUMN step_counter BIGINT;
ALTER TABLE series ADD COLUMN step_offset BIGINT;

-- In segments and segment_usage, kind 2 is the probe's values of single ranks.
