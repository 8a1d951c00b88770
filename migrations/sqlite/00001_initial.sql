-- +goose Up

-- Times are microseconds since 1970. Columns that hold JSON are text.

CREATE TABLE tokens (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    hash       TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    user_name  TEXT NOT NULL,
    built_in   BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL
);

-- A browser's cookie, or a link that can be traded for one.
CREATE TABLE sessions (
    hash       TEXT PRIMARY KEY,
    token_id   BIGINT NOT NULL REFERENCES tokens (id) ON DELETE CASCADE,
    link       BOOLEAN NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE nodes (
    name         TEXT PRIMARY KEY,
    worker_id    TEXT NOT NULL,
    server       TEXT NOT NULL,
    version      TEXT NOT NULL,
    address      TEXT NOT NULL,
    device       TEXT NOT NULL,
    slots        INTEGER NOT NULL,
    devices      TEXT,
    labels       TEXT,
    health       TEXT,
    withheld     TEXT,
    connected    BOOLEAN NOT NULL,
    connected_at BIGINT NOT NULL,
    lost_reason  TEXT NOT NULL,
    drain_reason TEXT NOT NULL,
    last_seen    BIGINT NOT NULL
);

-- A node's telemetry at one time.
CREATE TABLE samples (
    node       TEXT NOT NULL REFERENCES nodes (name) ON DELETE CASCADE,
    at         BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    readings   TEXT,
    PRIMARY KEY (node, at)
);
CREATE INDEX samples_by_expiry ON samples (expires_at);

CREATE TABLE node_events (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    node TEXT NOT NULL REFERENCES nodes (name) ON DELETE CASCADE,
    at   BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX node_events_by_node ON node_events (node, id);
CREATE INDEX node_events_by_time ON node_events (at);

CREATE TABLE runs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    name        TEXT NOT NULL,
    kind        TEXT NOT NULL,
    user_name   TEXT NOT NULL,
    priority    INTEGER NOT NULL,
    state       TEXT NOT NULL,
    reason      TEXT NOT NULL,
    attempt     INTEGER NOT NULL,
    device      TEXT NOT NULL,
    request_key TEXT,
    created_at  BIGINT NOT NULL,
    started_at  BIGINT,
    ended_at    BIGINT,
    cause       TEXT,
    checks      TEXT,
    warnings    TEXT,
    retry       TEXT,
    suspects    TEXT,
    diagnosis   TEXT,
    imported    BOOLEAN NOT NULL,
    spec        TEXT NOT NULL,
    UNIQUE (user_name, request_key)
);
CREATE INDEX runs_by_state ON runs (state, id);
CREATE INDEX runs_by_end ON runs (ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE attempts (
    id          TEXT PRIMARY KEY,
    run_id      BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    number      INTEGER NOT NULL,
    master_port INTEGER NOT NULL,
    ports       INTEGER NOT NULL,
    held        BOOLEAN NOT NULL,
    deadline    BIGINT,
    outcome     TEXT NOT NULL,
    reason      TEXT NOT NULL,
    finding     TEXT,
    found_at    BIGINT,
    cause       TEXT,
    placed_at   BIGINT NOT NULL,
    running_at  BIGINT,
    stopped_at  BIGINT,
    ended_at    BIGINT,
    layout      TEXT,
    UNIQUE (run_id, number)
);

-- One node's part of an attempt.
CREATE TABLE shares (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    node       TEXT NOT NULL,
    place      INTEGER NOT NULL,
    slots      TEXT,
    ready      BOOLEAN NOT NULL,
    state      TEXT NOT NULL,
    PRIMARY KEY (attempt_id, node)
);
CREATE INDEX shares_by_node ON shares (node, state);
CREATE INDEX shares_by_state ON shares (attempt_id, state, ready);

-- The primary key is what makes it impossible to give one slot to two attempts.
CREATE TABLE slots (
    node       TEXT NOT NULL REFERENCES nodes (name),
    slot       INTEGER NOT NULL,
    attempt_id TEXT NOT NULL REFERENCES attempts (id),
    run_id     BIGINT NOT NULL,
    PRIMARY KEY (node, slot)
);
CREATE INDEX slots_by_attempt ON slots (attempt_id);

CREATE TABLE processes (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    number     INTEGER NOT NULL,
    node       TEXT NOT NULL,
    rank       INTEGER NOT NULL,
    local_rank INTEGER NOT NULL,
    slots      TEXT,
    role       TEXT NOT NULL,
    guest      TEXT,
    spawn_key  TEXT,
    state      TEXT NOT NULL,
    pid        INTEGER NOT NULL,
    exit       TEXT,
    reported   TEXT,
    PRIMARY KEY (attempt_id, number)
);
CREATE INDEX processes_by_node ON processes (attempt_id, node);
CREATE INDEX processes_by_state ON processes (attempt_id, state);
CREATE UNIQUE INDEX processes_by_key ON processes (attempt_id, spawn_key) WHERE spawn_key IS NOT NULL;

CREATE TABLE environments (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    rank       INTEGER NOT NULL,
    variables  TEXT,
    PRIMARY KEY (attempt_id, rank)
);

-- How much of each process's streams is stored, when it last grew, and what has been read from it.
CREATE TABLE stream_offsets (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    process    INTEGER NOT NULL,
    stream     TEXT NOT NULL,
    next_byte  BIGINT NOT NULL,
    heard_at   BIGINT NOT NULL,
    reading    BLOB,
    PRIMARY KEY (attempt_id, process, stream)
);

CREATE TABLE rendezvous (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    value      BLOB,
    PRIMARY KEY (attempt_id, name)
);

-- The last cursor of each stream: a run's under its id, the cluster's under 0.
-- Each number belongs to one frame, which is a row of frames, log_chunks or
-- sweep_rows, or points within series_blocks.
CREATE TABLE counters (
    stream BIGINT PRIMARY KEY,
    seq    BIGINT NOT NULL
);
INSERT INTO counters (stream, seq) VALUES (0, 0);

CREATE TABLE frames (
    stream BIGINT NOT NULL REFERENCES counters (stream) ON DELETE CASCADE,
    seq    BIGINT NOT NULL,
    type   TEXT NOT NULL,
    run_id BIGINT NOT NULL,
    node   TEXT NOT NULL,
    data   TEXT NOT NULL,
    PRIMARY KEY (stream, seq)
);

-- A guest's output has the rank -1 less its process's number.
CREATE TABLE log_chunks (
    run_id     BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    seq        BIGINT NOT NULL,
    attempt    INTEGER NOT NULL,
    rank       INTEGER NOT NULL,
    first_byte BIGINT NOT NULL,
    data       BLOB NOT NULL,
    PRIMARY KEY (run_id, seq)
);
CREATE INDEX log_chunks_by_rank ON log_chunks (run_id, attempt, rank, first_byte);

-- A series of the whole run has rank -1.
CREATE TABLE series (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id  BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    rank    INTEGER NOT NULL,
    name    TEXT NOT NULL,
    UNIQUE (run_id, rank, name, attempt)
);

CREATE TABLE series_blocks (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    series_id BIGINT NOT NULL REFERENCES series (id) ON DELETE CASCADE,
    run_id    BIGINT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq  BIGINT NOT NULL,
    min_step  BIGINT NOT NULL,
    max_step  BIGINT NOT NULL,
    points    INTEGER NOT NULL,
    nonfinite INTEGER NOT NULL,
    summary   BLOB NOT NULL,
    data      BLOB NOT NULL
);
CREATE INDEX series_blocks_by_series ON series_blocks (series_id, id);
CREATE INDEX series_blocks_by_seq ON series_blocks (run_id, last_seq, first_seq);

CREATE TABLE sweeps (
    run_id      BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    attempt     INTEGER NOT NULL,
    number      INTEGER NOT NULL,
    shape       TEXT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (run_id, attempt, number)
);
CREATE INDEX sweeps_by_shape ON sweeps (shape, run_id);

CREATE TABLE sweep_rows (
    run_id BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    seq    BIGINT NOT NULL,
    data   TEXT NOT NULL,
    PRIMARY KEY (run_id, seq)
);

-- ref is null while the blob is being uploaded, and again while it is being deleted.
CREATE TABLE blobs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    ref        TEXT UNIQUE,
    size       BIGINT NOT NULL,
    used_at    BIGINT NOT NULL
);

CREATE TABLE blob_chunks (
    blob_id BIGINT NOT NULL REFERENCES blobs (id) ON DELETE CASCADE,
    number  INTEGER NOT NULL,
    data    BLOB NOT NULL,
    PRIMARY KEY (blob_id, number)
);

CREATE TABLE artifacts (
    run_id  BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    name    TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    node    TEXT NOT NULL,
    ref     TEXT NOT NULL REFERENCES blobs (ref),
    size    BIGINT NOT NULL,
    PRIMARY KEY (run_id, name)
);
CREATE INDEX artifacts_by_ref ON artifacts (ref);

-- The blobs that a run's spec names.
CREATE TABLE run_inputs (
    run_id BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    ref    TEXT NOT NULL REFERENCES blobs (ref),
    PRIMARY KEY (run_id, ref)
);
CREATE INDEX run_inputs_by_ref ON run_inputs (ref);

-- The files of checkpoints that are not whole yet. Published ones are artifacts.
CREATE TABLE staged_files (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    step       BIGINT NOT NULL,
    name       TEXT NOT NULL,
    ref        TEXT NOT NULL REFERENCES blobs (ref),
    size       BIGINT NOT NULL,
    PRIMARY KEY (attempt_id, step, name)
);
CREATE INDEX staged_files_by_ref ON staged_files (ref);

-- sealed is a nonce and the value under AES-GCM. The key is not in the database.
CREATE TABLE secrets (
    user_name  TEXT NOT NULL,
    name       TEXT NOT NULL,
    sealed     BLOB NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (user_name, name)
);

CREATE TABLE quotas (
    user_name TEXT PRIMARY KEY,
    slots     INTEGER NOT NULL
);

CREATE TABLE servers (
    id         TEXT PRIMARY KEY,
    leads      BOOLEAN NOT NULL,
    heard_at   BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX servers_one_leader ON servers (leads) WHERE leads;

CREATE TABLE audit (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    at         BIGINT NOT NULL,
    user_name  TEXT NOT NULL,
    token_name TEXT NOT NULL,
    action     TEXT NOT NULL,
    target     TEXT NOT NULL
);

-- What the webhook has yet to be told.
CREATE TABLE events (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    tries   INTEGER NOT NULL,
    next_at BIGINT NOT NULL,
    body    TEXT NOT NULL
);
CREATE INDEX events_by_due ON events (next_at, id);
