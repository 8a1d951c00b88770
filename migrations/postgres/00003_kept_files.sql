-- +goose Up

-- An artifact is one version of a path. Its name follows from its attempt and its place among the others.
ALTER TABLE artifacts ADD COLUMN path TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE artifacts ADD COLUMN place INTEGER NOT NULL DEFAULT 0;
-- Set for a file that was kept from a work folder.
ALTER TABLE artifacts ADD COLUMN kept TEXT;
-- Set, until the attempt under way ends, on a kept file that it has overwritten or deleted.
ALTER TABLE artifacts ADD COLUMN replaced BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE artifacts SET path = name;
CREATE INDEX artifacts_by_path ON artifacts (run_id, path, attempt, place);

-- The versions of kept files that stayed on their nodes.
CREATE TABLE held_versions (
    run_id   BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    attempt  INTEGER NOT NULL,
    place    INTEGER NOT NULL,
    path     TEXT COLLATE "C" NOT NULL,
    node     TEXT NOT NULL,
    modified BIGINT NOT NULL, -- in nanoseconds
    PRIMARY KEY (run_id, attempt, place, path)
);

ALTER TABLE shares ADD COLUMN kept BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE shares ADD COLUMN quiet BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE shares ADD COLUMN clues TEXT;
ALTER TABLE shares ADD COLUMN held TEXT;
ALTER TABLE attempts ADD COLUMN forced BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE nodes ADD COLUMN held_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN held_files TEXT;
ALTER TABLE runs ADD COLUMN run_dir TEXT NOT NULL DEFAULT '';

-- A deleted run is hidden at once, and its rows go a part at a time.
ALTER TABLE runs ADD COLUMN deleted BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX runs_deleted ON runs (id) WHERE deleted;

-- The deleted runs whose held files a node has yet to delete.
CREATE TABLE discards (
    node    TEXT COLLATE "C" NOT NULL,
    run_key TEXT NOT NULL,
    PRIMARY KEY (node, run_key)
);
