-- +goose Up

-- The object store, if one is in use. This database writes and deletes only under the folder that owner names.
-- The serial and the token are repeated in that folder's stamp, which shows when the database is an older copy.
CREATE TABLE object_stores (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    location TEXT NOT NULL,
    owner    TEXT NOT NULL,
    serial   BIGINT NOT NULL,
    token    TEXT NOT NULL,
    origin   TEXT NOT NULL
);

-- The objects that are to be deleted. A name that ends in a slash stands for all under it.
CREATE TABLE object_discards (
    name   TEXT NOT NULL,
    due_at BIGINT NOT NULL,
    PRIMARY KEY (due_at, name)
);

-- The backups under way. No object is deleted while there is one.
CREATE TABLE object_holds (
    id         TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- The folder of the object store that has a blob's chunks, or '' if blob_chunks has them.
ALTER TABLE blobs ADD COLUMN folder TEXT NOT NULL DEFAULT '';
