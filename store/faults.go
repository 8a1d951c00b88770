package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// IsFull reports whether an error says that the database's disk is full.
func IsFull(err error) bool {
	const sqliteFull, postgresFull = 13, "53100"
	postgres, is := errors.AsType[*pgconn.PgError](err)
	return is && postgres.Code == postgresFull || sqliteCode(err) == sqliteFull || errors.Is(err, syscall.ENOSPC)
}

// sqliteCode is an error's primary result code, or 0 if it is not SQLite's.
func sqliteCode(err error) int {
	var sqlite interface{ Code() int }
	if !errors.As(err, &sqlite) {
		return 0
	}
	return sqlite.Code() & 0xff
}

// MayPass reports whether an error is of the moment, and not of what was being stored.
func MayPass(err error) bool {
	if postgres, is := errors.AsType[*pgconn.PgError](err); is {
		const badData, brokenConstraint, overLimit = "22", "23", "54"
		return !slices.ContainsFunc([]string{badData, brokenConstraint, overLimit}, func(class string) bool { return strings.HasPrefix(postgres.Code, class) })
	}
	if code := sqliteCode(err); code != 0 {
		const generic, tooBig, brokenConstraint, wrongType = 1, 18, 19, 20
		return !slices.Contains([]int{generic, tooBig, brokenConstraint, wrongType}, code)
	}
	return IsAway(err) || IsFull(err) || errors.Is(err, ErrObjectsAway) ||
		errors.Is(err, ErrConflict) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// IsAway reports whether an error says that the database cannot be reached just now.
func IsAway(err error) bool {
	if postgres, is := errors.AsType[*pgconn.PgError](err); is { // a broken connection, a shutdown, a session that it ended, or too many
		return strings.HasPrefix(postgres.Code, "08") || strings.HasPrefix(postgres.Code, "57P") || postgres.Code == "25P03" || postgres.Code == "53300"
	}
	return errors.As(err, new(*pgconn.ConnectError)) || errors.As(err, new(net.Error)) || pgconn.SafeToRetry(err) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.ErrUnexpectedEOF)
}
