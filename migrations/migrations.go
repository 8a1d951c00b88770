// Package migrations embeds the SQL that builds the database: a folder for each
// engine, with the same numbered files in both. A released file is never edited.
package migrations

import "embed"

// Files holds the folders sqlite and postgres.
//
//go:embed sqlite/*.sql postgres/*.sql
var Files embed.FS
