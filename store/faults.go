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
	const (
		sqliteFull   = 13
		postgresFull = "53100"
	)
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

// hasCode reports whether an error has one of the given codes, or classes of codes.
func hasCode(err *pgconn.PgError, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(err.Code, prefix) })
}

// IsTransient reports whether an error is transient, so that storing the same data again may succeed.
func IsTransient(err error) bool {
	if postgres, is := errors.AsType[*pgconn.PgError](err); is {
		const (
			badData          = "22"
			brokenConstraint = "23"
			overLimit        = "54"
		)
		return !hasCode(postgres, badData, brokenConstraint, overLimit)
	}
	if code := sqliteCode(err); code != 0 {
		const (
			generic          = 1
			tooBig           = 18
			brokenConstraint = 19
			wrongType        = 20
		)
		return !slices.Contains([]int{generic, tooBig, brokenConstraint, wrongType}, code)
	}
	return IsAway(err) || IsFull(err) || errors.Is(err, ErrObjectsAway) ||
		errors.Is(err, ErrConflict) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// IsAway reports whether an error says that the database cannot be reached just now.
func IsAway(err error) bool {
	if postgres, is := errors.AsType[*pgconn.PgError](err); is {
		const (
			brokenConnection   = "08"
			shutdown           = "57P"
			idleInTransaction  = "25P03"
			tooManyConnections = "53300"
		)
		return hasCode(postgres, brokenConnection, shutdown, idleInTransaction, tooManyConnections)
	}
	return errors.As(err, new(*pgconn.ConnectError)) || errors.As(err, new(net.Error)) || pgconn.SafeToRetry(err) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.ErrUnexpectedEOF)
}
