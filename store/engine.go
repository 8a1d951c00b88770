package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"ringside/migrations"
)

// engine is all that differs between SQLite and PostgreSQL.
type engine struct {
	read, write *gorm.DB
	browse      *gorm.DB // reads for [Browsing]
	output      *gorm.DB // for [Store.WriteOutput] on PostgreSQL
	snapshot    *sql.TxOptions
	postgres    *pgx.ConnConfig // nil for SQLite
	outage      *outage         // nil for SQLite
	pools       []*sql.DB
}

const readConnections = 8

// IsPostgres reports whether location is a PostgreSQL URL.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

func openSQLite(ctx context.Context, path string) (engine, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return engine{}, err
	}
	// SQLite would create the file readable by all, and its journals after it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return engine{}, fmt.Errorf("open the database: %w", err)
	}
	if err := file.Close(); err != nil {
		return engine{}, err
	}
	e := engine{snapshot: &sql.TxOptions{ReadOnly: true}}
	const (
		writer = "_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)" +
			"&_pragma=cache_size(-16000)&_pragma=temp_store(MEMORY)&_pragma=journal_size_limit(67108864)"
		reader = "_pragma=query_only(1)"
	)
	for _, options := range []string{writer, reader, reader} { // in the order that connect expects
		dsn := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(10000)&" + options}
		e.pools = append(e.pools, sql.OpenDB(sqliteConnector{dsn.String()}))
	}
	err = e.connect(ctx, goose.DialectSQLite3, "sqlite",
		func(pool *sql.DB) gorm.Dialector {
			return sqliteDialector{postgres.Dialector{Config: &postgres.Config{Conn: pool}}}
		})
	if err != nil {
		return engine{}, fmt.Errorf("open the database %s: %w", path, err)
	}
	return e, nil
}

func openPostgres(ctx context.Context, location string) (engine, error) {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		return engine{}, fmt.Errorf("read the database URL: %w", err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	// A server that is paused or cut off in the middle of a write must not keep the others from theirs.
	writer := config.Copy()
	writer.RuntimeParams["idle_in_transaction_session_timeout"] = "5s"
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err != nil {
		return engine{}, err
	}
	e := engine{
		snapshot: &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead},
		postgres: config,
		outage:   &outage{},
	}
	for _, settings := range []*pgx.ConnConfig{writer, config, config, writer} { // in the order that connect expects
		e.pools = append(e.pools, stdlib.OpenDB(*settings, stdlib.OptionShouldPing(e.outage.shouldPing)))
	}
	err = e.connect(ctx, goose.DialectPostgres, "postgres",
		func(pool *sql.DB) gorm.Dialector { return postgres.New(postgres.Config{Conn: pool}) }, goose.WithSessionLocker(locker))
	if err != nil {
		return engine{}, fmt.Errorf("open the database %s on %s: %w", config.Database, config.Host, err)
	}
	return e, nil
}

// connect migrates through the first pool, which becomes the writer, and reads
// through the next two. PostgreSQL has a fourth, for output. It closes all if it fails.
func (e *engine) connect(ctx context.Context, dialect goose.Dialect, folder string,
	dialector func(*sql.DB) gorm.Dialector, options ...goose.ProviderOption,
) (err error) {
	defer func() {
		if err != nil {
			_ = e.close()
		}
	}()
	writer := e.pools[0]
	if err := migrate(ctx, writer, dialect, folder, options); err != nil {
		return err
	}
	writer.SetMaxOpenConns(1)
	for _, readers := range e.pools[1:] {
		readers.SetMaxOpenConns(readConnections)
		readers.SetMaxIdleConns(readConnections)
	}
	open := func(pool *sql.DB) (*gorm.DB, error) {
		return gorm.Open(dialector(pool), &gorm.Config{Logger: logger.Discard, SkipDefaultTransaction: true})
	}
	e.write, err = open(writer)
	if err != nil {
		return err
	}
	e.read, err = open(e.pools[1])
	if err != nil {
		return err
	}
	e.browse, err = open(e.pools[2])
	if err != nil {
		return err
	}
	if e.postgres == nil {
		return nil
	}
	e.output, err = open(e.pools[3])
	return err
}

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, folder string, options []goose.ProviderOption) error {
	if err := db.PingContext(ctx); err != nil {
		return err
	}
	files, err := fs.Sub(migrations.Files, folder)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files, options...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("its schema is version %d and this ringside knows up to %d; run the newer ringside that wrote it", stored, known)
	}
	return nil
}

func (e *engine) close() error {
	var errs []error
	for i := len(e.pools) - 1; i >= 0; i-- { // the writer closes last, so that it checkpoints SQLite's journal
		errs = append(errs, e.pools[i].Close())
	}
	return errors.Join(errs...)
}
