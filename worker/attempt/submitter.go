package attempt

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ringside/spec"
	"ringside/wire"
)

// Sees reports whether the account of a marker's user finds the file on this node.
// A child looks, because NFS may squash root, and so that a mount that hangs can be given up on.
func (n *Node) Sees(ctx context.Context, marker wire.Marker) (bool, error) {
	const patience = 4 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	as, _ := n.accountFor(marker.User) // with no account the worker's own looks, and the run then fails with that cause
	look := as.command(ctx, "/bin/sh", "-c", `test -f "$0"`, marker.Path)
	look.Env = []string{}
	err := look.Run()
	if exit, ended := errors.AsType[*exec.ExitError](err); ended && exit.ExitCode() == 1 {
		return false, nil
	}
	return err == nil, err
}

func checkSubmitEnv(want *wire.Allocation) error {
	if want.Spec.SubmitEnv == "" || len(want.SubmitEnv) > 0 {
		return nil
	}
	return &spec.Cause{Code: spec.CauseBadInput, Evidence: "the server's key does not open the environment that the job was submitted with",
		Advice: "Submit the job again. If the server was restored or moved, give it its earlier secrets key. Several servers need the same one."}
}

// submitEnv is the submitter's environment, less what is false on this node: the submitter may be on a laptop.
func submitEnv(want *wire.Allocation, as *account) map[string]string {
	env := maps.Clone(want.SubmitEnv)
	if as != nil {
		delete(env, "HOME")
		delete(env, "USER")
		delete(env, "LOGNAME")
	}
	for _, name := range []string{"HOME", "TMPDIR", "TMP", "TEMP", "SHELL"} {
		if path := env[name]; filepath.IsAbs(path) && !exists(path) {
			delete(env, name)
		}
	}
	if path, set := env["PATH"]; set {
		env["PATH"] = withFolders(path, os.Getenv("PATH"))
	}
	return env
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// withFolders appends to a PATH the folders of another that it lacks.
func withFolders(path, other string) string {
	folders := filepath.SplitList(path)
	for _, folder := range filepath.SplitList(other) {
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return strings.Join(folders, ":")
}

// privateNames lists the submitter's variables that none of the later layers replaces.
func privateNames(submitted map[string]string, later ...map[string]string) (names []string) {
	for name := range submitted {
		replaced := slices.ContainsFunc(later, func(layer map[string]string) bool {
			_, set := layer[name]
			return set
		})
		if !replaced {
			names = append(names, name)
		}
	}
	return names
}
