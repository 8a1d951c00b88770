package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) downloadCommand() *cobra.Command {
	var to string
	var force bool
	command := a.clientCommand(&cobra.Command{
		Use: "download RUN [NAME]", Short: "Download a run's artifacts: all, one, or a folder of them",
		Args: cobra.MatchAll(atLeast("a run's id"), cobra.MaximumNArgs(2)),
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		artifacts, err := c.Artifacts(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if len(args) == 2 {
			name := strings.TrimSuffix(args[1], "/")
			artifacts = slices.DeleteFunc(artifacts, func(a spec.Artifact) bool { return a.Name != name && !strings.HasPrefix(a.Name, name+"/") })
		}
		if len(artifacts) == 0 {
			return fmt.Errorf("run %s has no such artifact; `ringside show %[1]s` lists those that it has", args[0])
		}
		if err := os.MkdirAll(to, 0o755); err != nil {
			return err
		}
		root, err := os.OpenRoot(to)
		if err != nil {
			return err
		}
		defer root.Close()
		for _, artifact := range artifacts {
			if _, err := root.Lstat(artifact.Name); err == nil && !force {
				return usageErrorf("%s exists; choose another folder with --to, or replace it with --force", path.Join(to, artifact.Name))
			}
		}
		for _, artifact := range artifacts {
			if err := download(cmd.Context(), c, args[0], artifact.Name, root); err != nil {
				return fmt.Errorf("%s: %w", artifact.Name, err)
			}
			fmt.Fprintln(a.stdout, path.Join(to, artifact.Name))
		}
		return nil
	})
	command.Flags().StringVar(&to, "to", ".", "the `DIR` to put them in")
	command.Flags().BoolVar(&force, "force", false, "replace files that exist")
	return command
}

// download gives a file its name only once it is whole.
func download(ctx context.Context, c *client.Client, run, name string, root *os.Root) error {
	content, err := c.Artifact(ctx, run, name)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	partial := path.Join(path.Dir(name), fmt.Sprintf(".ringside-download-%d", os.Getpid()))
	file, err := root.Create(partial)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, root.Remove(partial))
	}
	return root.Rename(partial, name)
}
