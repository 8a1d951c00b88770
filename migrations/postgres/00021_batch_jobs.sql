-- +goose Up

-- A submitter's environment, encrypted, for the runs with ids from first_run to last_run.
CREATE TABLE submit_envs (
    first_run BIGINT PRIMARY KEY,
    last_run  BIGINT NOT NULL,
    user_name TEXT NOT NULL,
    ref       TEXT NOT NULL,
    sealed    BYTEA NOT NULL
);
CREATE INDEX submit_envs_by_ref ON submit_envs (ref);

-- What a stage still waits for beyond its dependencies: the end of a run or a group, with an outcome.
CREATE TABLE conditions (
    on_id    BIGINT NOT NULL,
    on_group BOOLEAN NOT NULL,
    outcome  TEXT NOT NULL,
    stage_id BIGINT NOT NULL REFERENCES stages (id) ON DELETE CASCADE,
    PRIMARY KEY (on_id, on_group, outcome, stage_id)
);
CREATE INDEX conditions_by_stage ON conditions (stage_id);

-- Set if the stage's runs are held from the start.
ALTER TABLE stages ADD COLUMN held BOOLEAN NOT NULL DEFAULT FALSE;

-- A question to a node: does it see this file? seen is NULL until it has answered.
CREATE TABLE markers (
    node       TEXT NOT NULL,
    path       TEXT NOT NULL,
    user_name  TEXT NOT NULL,
    seen       BOOLEAN,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (node, path)
);
