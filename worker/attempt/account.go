package attempt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"ringside/spec"
)

// RunAsOwner gives each run's ranks the Unix account of the run's user.
const RunAsOwner = "owner"

// account is the Unix user that an allocation's processes run as. A nil one is the worker's own.
type account struct {
	name, home string
	syscall.Credential
}

func lookUpAccount(name string) (*account, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("the node has no account %q", name)
	}
	groups, err := found.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("read the groups of %s: %w", name, err)
	}
	var ids []uint32 // the user's, its primary group's, and then its other groups'
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	credential := syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}
	if credential.Uid == 0 {
		return nil, fmt.Errorf("the account %s is root's, which ranks are never given", name)
	}
	return &account{name: name, home: found.HomeDir, Credential: credential}, nil
}

// CheckRunAs says why this process cannot start ranks under the account runAs, if it cannot.
func CheckRunAs(runAs string) error {
	if runAs == "" {
		return nil
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("--run-as %s: only root can start ranks as another user", runAs)
	}
	if runAs == RunAsOwner {
		return nil
	}
	if _, err := lookUpAccount(runAs); err != nil {
		return fmt.Errorf("--run-as %s: %w", runAs, err)
	}
	return nil
}

// accountFor returns the account that a user's ranks run as. Its error is a [*spec.Cause].
func (n *Node) accountFor(owner string) (*account, error) {
	name := n.RunAs
	switch name {
	case "":
		return nil, nil
	case RunAsOwner:
		name = owner
	}
	a, err := lookUpAccount(name)
	if err != nil {
		return nil, &spec.Cause{Code: spec.CauseBadInput, Evidence: err.Error(),
			Advice: "This worker runs ranks as their run's user. Submit with a token whose user is an ordinary account on the nodes."}
	}
	return a, nil
}

func (a *account) credential() *syscall.Credential {
	if a == nil {
		return nil
	}
	return &a.Credential
}

// command prepares a program to run as the account. It starts in /, since the account may be unable to enter the worker's folder.
func (a *account) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.credential()}
	return cmd
}

// own makes the account the owner of a file, or of a folder and its contents. The account must
// not have had access to it yet, or it could swap a part of the tree during the walk.
func (a *account) own(top string) error {
	if a == nil {
		return nil
	}
	return filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(a.Uid), int(a.Gid))
	})
}

// touch makes an empty file that the account owns, unless it exists.
func (a *account) touch(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), a.own(path))
}

// mkdir makes a folder that the account owns, unless it exists. It tries as the account first, since NFS may squash root.
func (a *account) mkdir(ctx context.Context, dir string) error {
	if a != nil && a.command(ctx, "mkdir", "-m", "750", dir).Run() == nil {
		return nil
	}
	if err := os.Mkdir(dir, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if a == nil || ownerOf(info) != os.Geteuid() {
		return nil
	}
	return os.Lchown(dir, int(a.Uid), int(a.Gid))
}

// admit lets the account's group, and nobody else, pass through a folder that stays the worker's.
func (a *account) admit(dir string) error {
	if a == nil {
		return nil
	}
	return errors.Join(os.Chown(dir, -1, int(a.Gid)), os.Chmod(dir, 0o710))
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
