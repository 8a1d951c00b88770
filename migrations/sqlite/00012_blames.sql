-- +goose Up

-- The diagnosis that keeps new runs off a blamed node, as JSON.
ALTER TABLE nodes ADD COLUMN test TEXT;

-- Each verdict that named a node. A row outlasts its run and its diagnosis, so it has no key to either.
CREATE TABLE blames (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    node         TEXT NOT NULL REFERENCES nodes (name) ON DELETE CASCADE,
    run_id       BIGINT NOT NULL,
    run_name     TEXT NOT NULL,
    user_name    TEXT NOT NULL,
    program      TEXT NOT NULL,
    attempt      INTEGER NOT NULL,
    code         TEXT NOT NULL,
    points_at    TEXT NOT NULL,
    reason       TEXT NOT NULL,
    placed_at    BIGINT NOT NULL,
    at           BIGINT NOT NULL,
    weight       TEXT NOT NULL,
    observed     BOOLEAN NOT NULL,
    controlled   BOOLEAN NOT NULL,
    test         TEXT NOT NULL,
    detail       TEXT NOT NULL,
    diagnosis_id BIGINT NOT NULL
);
CREATE INDEX blames_by_node ON blames (node, at);
CREATE INDEX blames_by_program ON blames (program, weight);
CREATE INDEX blames_by_weight ON blames (weight, at);
CREATE INDEX blames_by_time ON blames (at);
