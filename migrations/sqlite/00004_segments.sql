-- +goose Up

-- A segment holds what one commit stored for one band of ranks, compressed: chunks of their logs, or their own values of series.
-- The rows of log_chunks stay, and come before a run's segments.
CREATE TABLE segments (
    run_id        BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    kind          INTEGER NOT NULL,
    -- A log's chunks have these numbers in the run's stream. For values, first_seq counts segments and last_seq is the stream's cursor.
    first_seq     BIGINT NOT NULL,
    last_seq      BIGINT NOT NULL,
    attempt       INTEGER NOT NULL,
    band          INTEGER NOT NULL,
    first_rank    INTEGER NOT NULL,
    last_rank     INTEGER NOT NULL,
    -- A 1 or a 0 for each rank from the first to the last, which says whether the segment has any of it.
    ranks         TEXT NOT NULL,
    -- Where its bytes end in the rank's log, if the segment is reserved for one rank. Otherwise 0.
    end_byte      BIGINT NOT NULL,
    printed       BIGINT NOT NULL,
    -- The size bytes are in data, or in an object from object_offset on.
    size          BIGINT NOT NULL,
    object        TEXT NOT NULL,
    object_offset BIGINT NOT NULL,
    data          BLOB,
    PRIMARY KEY (run_id, kind, first_seq)
);
CREATE INDEX segments_by_band ON segments (run_id, kind, band, first_seq);
CREATE INDEX segments_of_one_rank ON segments (run_id, attempt, first_rank, end_byte) WHERE end_byte > 0;

-- How far a node's output is stored and parsed. It takes over from stream_offsets with the node's next batch.
CREATE TABLE output_progress (
    attempt_id TEXT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    node       TEXT NOT NULL,
    version    BIGINT NOT NULL,
    heard_at   BIGINT NOT NULL,
    state      BLOB NOT NULL,
    PRIMARY KEY (attempt_id, node)
);

-- For a run's quota: the printed bytes in its segments of one kind, where their head ends, and where the dropped middle ends.
CREATE TABLE segment_usage (
    run_id   BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    kind     INTEGER NOT NULL,
    bytes    BIGINT NOT NULL,
    head_seq BIGINT NOT NULL,
    cut_seq  BIGINT NOT NULL,
    PRIMARY KEY (run_id, kind)
);
