package cli

import (
	"cmp"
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
	return a.clientCommand(&cobra.Command{
		Use: "backup FILE", Short: "Save the whole database, while the server runs", Args: takes("a file to write"),
		Long: "Save the whole database as of one moment, while the server runs: runs, logs, artifacts,\n" +
			"tokens and encrypted secrets. The file secrets-key is not in it; keep a copy of that apart.",
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		file, err := os.CreateTemp(filepath.Dir(args[0]), ".ringside-backup-")
		if err != nil {
			return usageErrorf("%v", err)
		}
		defer os.Remove(file.Name())
		if err := errors.Join(c.Backup(cmd.Context(), file), file.Sync(), file.Close()); err != nil {
			return err
		}
		return os.Rename(file.Name(), args[0]) // an earlier backup is replaced only by a whole one
	})
}

func (a *app) restoreCommand() *cobra.Command {
	var options serverOptions
	command := &cobra.Command{
		Use: "restore FILE", Short: "Load a backup into an empty database of either engine, with no server running", Args: takes("a backup"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			s := &localServer{}
			s.config.Log = a.logger(nil)
			defer s.close()
			if err := cmp.Or(options.check(), s.lock(cmp.Or(options.data, defaultDataDir()))); err != nil {
				return err
			}
			// Opening migrates, so it is a copy that is opened.
			dir, err := os.MkdirTemp(s.dir, "restore-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			path := filepath.Join(dir, filepath.Base(args[0]))
			if _, err := readFile(args[0], func(r io.Reader) (int64, error) { return copyBackup(path, r) }); err != nil {
				return err
			}
			backup, err := store.Open(cmd.Context(), path)
			if err != nil {
				return usageErrorf("%s is damaged, or of a newer version: %v", args[0], err)
			}
			defer backup.Close()
			target, err := s.openStore(cmd.Context(), options)
			if err == nil {
				err = backup.CopyTo(cmd.Context(), target)
			}
			if err == nil {
				fmt.Fprintf(a.stdout, "Restored. Put the old secrets-key in %s, and start the server.\n", s.dir)
			}
			return err
		},
	}
	options.addStoreFlags(command.Flags())
	return command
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
