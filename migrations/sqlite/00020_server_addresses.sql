-- +goose Up

-- Where the other servers reach this one, and the SHA-256 of its certificate if it serves TLS.
ALTER TABLE servers ADD COLUMN address TEXT NOT NULL DEFAULT '';
ALTER TABLE servers ADD COLUMN certificate TEXT NOT NULL DEFAULT '';
