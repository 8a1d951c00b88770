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
	id := func(text string) uint32 {
		n, bad := strconv.ParseUint(text, 10, 32)
		err = errors.Join(err, bad)
		return uint32(n)
	}
	a := &account{name: name, home: found.HomeDir, Credential: syscall.Credential{Uid: id(found.Uid), Gid: id(found.Gid)}}
	for _, group := range groups {
		a.Groups = append(a.Groups, id(group))
	}
	if err == nil && a.Uid == 0 {
		err = fmt.Errorf("the account %s is root's, which ranks are never given", name)
	}
	return a, err
}

// CheckRunAs says why this process cannot start ranks under the account runAs, if it cannot.
func CheckRunAs(runAs string) (err error) {
	switch {
	case runAs == "":
	case os.Geteuid() != 0:
		err = errors.New("only root can start ranks as another user")
	case runAs != RunAsOwner:
		_, err = lookUpAccount(runAs)
	}
	if err != nil {
		return fmt.Errorf("--run-as %s: %w", runAs, err)
	}
	return nil
}

// accountFor is that of a user's runs. Its error is a [*spec.Cause].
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

// own gives the account a file, or a folder with all in it, that it has had no access to so far.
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

// mkdir makes a folder of the account's, unless it exists. The account tries first, since NFS may not trust root.
func (a *account) mkdir(ctx context.Context, dir string) error {
	if a != nil {
		mkdir := exec.CommandContext(ctx, "mkdir", "-m", "750", dir)
		mkdir.Dir = "/"
		mkdir.SysProcAttr = &syscall.SysProcAttr{Credential: a.credential()}
		if mkdir.Run() == nil {
			return nil
		}
	}
	if err := os.Mkdir(dir, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil || a == nil || ownerOf(info) != os.Geteuid() {
		return err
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
