-- +goose Up

-- Who reported a script's series, and how, as JSON. A series with none takes points from anyone, and is never replaced.
ALTER TABLE series ADD COLUMN origin TEXT NOT NULL DEFAULT '';
-- The frame in which that origin's points replaced another's, or 0.
ALTER TABLE series ADD COLUMN replaced_seq BIGINT NOT NULL DEFAULT 0;
