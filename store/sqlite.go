package store

import (
	"context"
	"database/sql/driver"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"modernc.org/sqlite"
)

// sqliteDialector is PostgreSQL's, since SQLite takes all of the SQL that we have gorm write, but for the placeholders.
type sqliteDialector struct{ postgres.Dialector }

func (sqliteDialector) BindVarTo(w clause.Writer, _ *gorm.Statement, _ any) { _ = w.WriteByte('?') }

// sqliteConnector makes connections that keep their statements, because parsing one costs as much as running it.
type sqliteConnector struct{ dsn string }

func (sqliteConnector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c sqliteConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(c.dsn)
	if err != nil {
		return nil, err
	}
	return &keepingConn{conn.(sqliteConn), map[string]sqliteStmt{}}, nil
}

// What the driver's types can do.
type (
	sqliteConn interface {
		driver.Conn
		driver.ConnBeginTx
	}
	sqliteStmt interface {
		driver.Stmt
		driver.StmtExecContext
		driver.StmtQueryContext
	}
)

// Which statements are kept: long ones list many rows, and seldom come again.
const (
	maxKept      = 256
	maxKeptBytes = 2 << 10
)

// keepingConn serves one goroutine at a time. A statement is out of idle while it is in use.
type keepingConn struct {
	sqliteConn
	idle map[string]sqliteStmt
}

func (c *keepingConn) take(query string) (sqliteStmt, error) {
	if stmt := c.idle[query]; stmt != nil {
		delete(c.idle, query)
		return stmt, nil
	}
	stmt, err := c.Prepare(query)
	if err != nil {
		return nil, err
	}
	return stmt.(sqliteStmt), nil
}

func (c *keepingConn) put(query string, stmt sqliteStmt, err error) {
	if len(c.idle) >= maxKept {
		c.dropAll()
	}
	if err != nil || len(query) > maxKeptBytes || c.idle[query] != nil {
		_ = stmt.Close() // it would only repeat err
		return
	}
	c.idle[query] = stmt
}

func (c *keepingConn) dropAll() {
	for _, stmt := range c.idle {
		_ = stmt.Close() // it has ended without an error
	}
	clear(c.idle)
}

func (c *keepingConn) Close() error {
	c.dropAll()
	return c.sqliteConn.Close()
}

func (c *keepingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	stmt, err := c.take(query)
	if err != nil {
		return nil, err
	}
	result, err := stmt.ExecContext(ctx, args)
	c.put(query, stmt, err)
	return result, err
}

func (c *keepingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	stmt, err := c.take(query)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.QueryContext(ctx, args)
	if err != nil {
		c.put(query, stmt, err)
		return nil, err
	}
	return keptRows{rows.(driver.RowsColumnTypeDatabaseTypeName), func(err error) { c.put(query, stmt, err) }}, nil
}

type keptRows struct {
	driver.RowsColumnTypeDatabaseTypeName
	closed func(error)
}

func (r keptRows) Close() error {
	err := r.RowsColumnTypeDatabaseTypeName.Close()
	r.closed(err)
	return err
}
