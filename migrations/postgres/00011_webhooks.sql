-- +goose Up

-- The user whose webhook an event is for, or '' for the server's.
ALTER TABLE events ADD COLUMN receiver TEXT NOT NULL DEFAULT '';
-- Whether its receiver's later events may pass it.
ALTER TABLE events ADD COLUMN aside BOOLEAN NOT NULL DEFAULT FALSE;
DROP INDEX events_by_due;
CREATE INDEX events_by_receiver ON events (receiver, id, aside, next_at);

-- Users' own webhooks. sealed has the URL and the signing secret.
CREATE TABLE webhooks (
    user_name    TEXT PRIMARY KEY,
    sealed       BYTEA NOT NULL,
    origin       TEXT NOT NULL,
    events       TEXT,
    updated_at   BIGINT NOT NULL,
    delivered_at BIGINT,
    failed_at    BIGINT,
    failure      TEXT NOT NULL,
    dropped      INTEGER NOT NULL
);

-- What webhooks were told lately, so that they are not told again.
CREATE TABLE announcements (
    subject    TEXT PRIMARY KEY,
    times      INTEGER NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX announcements_by_expiry ON announcements (expires_at);
