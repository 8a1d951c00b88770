package store

import (
	"context"
	"database/sql/driver"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"modernc.org/sqlite"
)

// sqliteDialector is PostgreSQL's dialect with SQLite's placeholders. SQLite accepts the rest of the SQL that gorm writes for us.
type sqliteDialector struct{ postgres.Dialector }

func isSQLite(db *gorm.DB) bool {
	_, is := db.Dialector.(sqliteDialector)
	return is
}

func (sqliteDialector) BindVarTo(w clause.Writer, _ *gorm.Statement, _ any) { _ = w.WriteByte('?') }

// sqliteConnector makes connections that cache their prepared statements, because parsing one costs as much as running it.
type sqliteConnector struct{ dsn string }

func (sqliteConnector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c sqliteConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(c.dsn)
	if err != nil {
		return nil, err
	}
	return &cachingConn{conn.(sqliteConn), map[string]sqliteStmt{}}, nil
}

// These are the interfaces that the driver's own types implement.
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

// These bound a connection's cache. A long statement lists many rows and is seldom repeated, so it is not cached.
const (
	maxCached      = 256
	maxCachedBytes = 2 << 10
)

// cachingConn serves one goroutine at a time. A statement is removed from idle while it is in use.
type cachingConn struct {
	sqliteConn
	idle map[string]sqliteStmt
}

func (c *cachingConn) take(query string) (sqliteStmt, error) {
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

func (c *cachingConn) put(query string, stmt sqliteStmt, err error) {
	if len(c.idle) >= maxCached {
		c.dropAll()
	}
	if err != nil || len(query) > maxCachedBytes || c.idle[query] != nil {
		_ = stmt.Close() // it would only repeat err
		return
	}
	c.idle[query] = stmt
}

func (c *cachingConn) dropAll() {
	for _, stmt := range c.idle {
		_ = stmt.Close() // it has ended without an error
	}
	clear(c.idle)
}

func (c *cachingConn) Close() error {
	c.dropAll()
	return c.sqliteConn.Close()
}

func (c *cachingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	stmt, err := c.take(query)
	if err != nil {
		return nil, err
	}
	result, err := stmt.ExecContext(ctx, args)
	c.put(query, stmt, err)
	return result, err
}

func (c *cachingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	stmt, err := c.take(query)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.QueryContext(ctx, args)
	if err != nil {
		c.put(query, stmt, err)
		return nil, err
	}
	return cachedRows{rows.(driver.RowsColumnTypeDatabaseTypeName), func(err error) { c.put(query, stmt, err) }}, nil
}

type cachedRows struct {
	driver.RowsColumnTypeDatabaseTypeName
	closed func(error)
}

func (r cachedRows) Close() error {
	err := r.RowsColumnTypeDatabaseTypeName.Close()
	r.closed(err)
	return err
}
