-- +goose Up

-- What each attempt that has ended used. A row outlasts its run and its nodes, so it has no key to either.
CREATE TABLE ledger (
    ended_at    BIGINT NOT NULL,
    run_id      BIGINT NOT NULL,
    attempt     INTEGER NOT NULL,
    started_at  BIGINT NOT NULL,
    sole        BOOLEAN NOT NULL, -- The run ended with this attempt, its first.
    user_name   TEXT NOT NULL,
    slots       INTEGER NOT NULL,
    quota_slots INTEGER NOT NULL, -- What it counts for in fair share.
    faulted     BOOLEAN NOT NULL,
    lost_micros BIGINT NOT NULL,
    lost        TEXT, -- The spans that lost_micros is the sum of.
    nodes       TEXT NOT NULL, -- Its slots on each node.
    PRIMARY KEY (ended_at, run_id, attempt)
);

-- The runs of earlier versions whose goodput has yet to refine their lost time.
CREATE TABLE ledger_backlog (
    run_id BIGINT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE
);

-- At most one row: how often fair share has put later runs before each waiting one, as JSON.
CREATE TABLE overtaken (
    id     INTEGER PRIMARY KEY,
    counts TEXT NOT NULL
);

INSERT INTO ledger (ended_at, run_id, attempt, started_at, sole, user_name, slots, quota_slots, faulted, lost_micros, lost, nodes)
SELECT ended_at, run_id, number, placed_at, sole, user_name, slots, slots, faulted,
    CASE WHEN faulted THEN ended_at - placed_at ELSE 0 END,
    CASE WHEN faulted THEN '[{"from":' || placed_at || ',"to":' || ended_at || '}]' END,
    nodes
FROM (
    SELECT GREATEST(attempts.ended_at, placed_at) AS ended_at, run_id, number, placed_at, user_name, held.slots, held.nodes,
        runs.attempt = 1 AND runs.ended_at IS NOT NULL AS sole,
        COALESCE(attempts.cause LIKE '{"code":%'
            AND attempts.cause NOT LIKE '{"code":"time-limit"%'
            AND attempts.cause NOT LIKE '{"code":"check-failed"%', FALSE) AS faulted
    FROM attempts
    JOIN runs ON runs.id = run_id
    JOIN (
        SELECT attempt_id, SUM(slots) AS slots, json_object_agg(node, slots)::text AS nodes
        FROM (SELECT attempt_id, node, CASE WHEN slots LIKE '[%' THEN json_array_length(slots::json) ELSE 0 END AS slots FROM shares) AS counted
        GROUP BY attempt_id
    ) AS held ON attempt_id = attempts.id
    WHERE attempts.ended_at IS NOT NULL
) AS history;

INSERT INTO ledger_backlog (run_id) SELECT id FROM runs WHERE goodput LIKE '{%';
