package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/store"
)

func (a *app) backupCommand() *cobra.Command {
	var withoutObjects bool
	command := a.clientCommand(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save the whole database, while the server runs",
		Long: "Save the whole database as of one moment, while the server runs: runs, logs, artifacts,\n" +
			"tokens and encrypted secrets, with all that is in the object store. The file secrets-key\n" +
			"is not in it; keep a copy of that apart.",
		Args: takes("a file to write"),
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		backup := c.Backup
		if withoutObjects {
			backup = c.BackupWithoutObjects
		}
		file, err := os.CreateTemp(filepath.Dir(args[0]), ".ringside-backup-")
		if err != nil {
			return usageErrorf("%v", err)
		}
		defer os.Remove(file.Name())
		if err := errors.Join(backup(cmd.Context(), file), file.Sync(), file.Close()); err != nil {
			return err
		}
		return os.Rename(file.Name(), args[0]) // an earlier backup is replaced only by a whole one
	})
	command.Flags().BoolVar(&withoutObjects, "without-objects", false, "leave out what is in the server's --objects, which a restored server then needs")
	return command
}

type restoreOptions struct {
	serverOptions
	takeOver bool
}

func (a *app) restoreCommand() *cobra.Command {
	var options restoreOptions
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into an empty database of either engine, with no server running",
		Args:  takes("a backup"),
		RunE:  func(cmd *cobra.Command, args []string) error { return a.restore(cmd.Context(), args[0], options) },
	}
	options.addStoreFlags(command.Flags())
	command.Flags().BoolVar(&options.takeOver, "take-over-objects", false,
		"let the restored server delete the objects that a backup --without-objects names; only if the old server is gone for good")
	return command
}

func (a *app) restore(ctx context.Context, file string, options restoreOptions) error {
	if err := options.checkStoreFlags(); err != nil {
		return err
	}
	s := &localServer{}
	s.config.Log = a.logger(nil)
	defer s.close()
	if err := s.lock(cmp.Or(options.data, defaultDataDir())); err != nil {
		return err
	}

	// Opening a database migrates it, so open a copy of the backup.
	dir, err := os.MkdirTemp(s.dir, "restore-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, filepath.Base(file))
	if _, err := readFile(file, func(r io.Reader) (int64, error) { return copyBackup(path, r) }); err != nil {
		return err
	}
	backup, err := store.Open(ctx, path)
	if err != nil {
		return usageErrorf("%s is damaged, or of a newer version: %v", file, err)
	}
	defer backup.Close()
	objects, err := store.Get(ctx, backup, store.Reader.NeededObjectStore)
	if err != nil {
		return err
	}

	target, err := s.openStore(ctx, options.serverOptions)
	if err != nil {
		return err
	}
	if err := backup.CopyTo(ctx, target); err != nil {
		return err
	}
	if options.takeOver {
		if err := target.TakeOverObjects(ctx); err != nil {
			return err
		}
	}
	fmt.Fprintf(a.stdout, "Restored. Put the old secrets-key in %s, and start the server.\n", s.dir)
	if objects != "" {
		fmt.Fprintf(a.stdout, "This backup does not hold its objects, so the server needs --objects %s\n", shellQuote(objects))
	}
	return nil
}

func copyBackup(path string, r io.Reader) (int64, error) {
	const magic = "SQLite format 3\x00"
	start := make([]byte, len(magic))
	if _, err := io.ReadFull(r, start); err != nil || string(start) != magic {
		return 0, errors.New("is not a file that `ringside backup` wrote")
	}
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(file, io.MultiReader(strings.NewReader(magic), r))
	return size, errors.Join(err, file.Close())
}
