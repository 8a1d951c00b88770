-- +goose Up

-- The images that the run uses, each with the digest that its first node resolved, as JSON.
ALTER TABLE runs ADD COLUMN images TEXT;
