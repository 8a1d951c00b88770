-- +goose Up

-- When the attempt's nodes were told to send the spec's signal, ahead of its time limit.
ALTER TABLE attempts ADD COLUMN signalled_at BIGINT;
