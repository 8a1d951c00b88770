package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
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
		run, err := c.Run(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		artifacts, err := c.Artifacts(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		for _, held := range run.HeldFiles {
			fmt.Fprintf(a.stderr, "Not on the server: %s in %s:%s\n", spec.Count(held.Files, "file"), held.Node, held.Path)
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
			if err := a.download(cmd.Context(), c, args[0], artifact, root); err != nil {
				return fmt.Errorf("%s: %w", artifact.Name, err)
			}
			fmt.Fprintln(a.stdout, path.Join(to, artifact.Name))
			if artifact.Attempt < run.Attempt {
				fmt.Fprintf(a.stderr, "  is from attempt %d of %d\n", artifact.Attempt, run.Attempt)
			}
		}
		return nil
	})
	command.Flags().StringVar(&to, "to", ".", "the `DIR` to put them in")
	command.Flags().BoolVar(&force, "force", false, "replace files that exist")
	return command
}

// download writes to a temporary name first, so that a failed download leaves no partial file.
func (a *app) download(ctx context.Context, c *client.Client, run string, artifact spec.Artifact, root *os.Root) error {
	content, err := c.Artifact(ctx, run, artifact.Name)
	if err != nil {
		return err
	}
	defer content.Close()
	dir := path.Dir(artifact.Name)
	if err := root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	partial := path.Join(dir, fmt.Sprintf(".ringside-download-%d", os.Getpid()))
	defer root.Remove(partial) //nolint:errcheck // after the rename there is nothing to remove
	if artifact.Link {
		err = a.writeLink(root, partial, content, artifact.Name)
	} else {
		err = writeFile(root, partial, content, artifact.Executable)
	}
	if err != nil {
		return err
	}
	return root.Rename(partial, artifact.Name)
}

func writeFile(root *os.Root, name string, content io.Reader, executable bool) error {
	mode := os.FileMode(0o666)
	if executable {
		mode = 0o777
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// writeLink makes a symbolic link if its target is within the root. Otherwise it writes a file that holds the target's path.
func (a *app) writeLink(root *os.Root, partial string, content io.Reader, name string) error {
	text, err := io.ReadAll(io.LimitReader(content, 4096))
	if err != nil {
		return err
	}
	// A clean path has ".." only at its start, and so cannot climb out through another link.
	target := path.Clean(string(text))
	if !path.IsAbs(target) && filepath.IsLocal(path.Join(path.Dir(name), target)) {
		return root.Symlink(target, partial)
	}
	fmt.Fprintf(a.stderr, "%s was a link to %q, which is outside the run's files. It is now a file with that path in it.\n", name, text)
	return root.WriteFile(partial, text, 0o666)
}
