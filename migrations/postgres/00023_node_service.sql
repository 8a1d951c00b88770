-- +goose Up

-- What the last diagnosis found wrong with the node, and who last resumed it, as JSON.
ALTER TABLE nodes ADD COLUMN diagnosed TEXT;
ALTER TABLE nodes ADD COLUMN resumed TEXT;
