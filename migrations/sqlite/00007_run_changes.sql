-- +goose Up

-- Set on a rank or an attempt that has changed since its run's last frame.
ALTER TABLE processes ADD COLUMN unpublished BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX processes_unpublished ON processes (attempt_id, number) WHERE unpublished;
ALTER TABLE attempts ADD COLUMN unpublished BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX attempts_unpublished ON attempts (run_id, number) WHERE unpublished;

-- What a run's stream has said so far. The next frame of a run with no row here holds the whole run.
CREATE TABLE published_runs (
    run_id       BIGINT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    attempt      INTEGER NOT NULL,
    attempt_id   TEXT NOT NULL,
    digests      TEXT NOT NULL,
    whole_bytes  BIGINT NOT NULL,
    change_bytes BIGINT NOT NULL
);
