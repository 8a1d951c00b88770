package proc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// AsAccount calls do on a thread that has an account's access to files, and none of root's.
// The process's other threads, and so any goroutine that do starts, keep their own. A nil account is the process's.
func AsAccount(account *syscall.Credential, do func()) error {
	if account == nil {
		do()
		return nil
	}
	groups, err := unix.Getgroups()
	if err != nil {
		return fmt.Errorf("read the process's groups: %w", err)
	}
	uid, gid := os.Geteuid(), os.Getegid()
	var accountGroups []int
	for _, group := range account.Groups {
		accountGroups = append(accountGroups, int(group))
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := errors.Join(unix.Setgroups(accountGroups), setEffective(unix.SYS_SETRESGID, int(account.Gid)), setEffective(unix.SYS_SETRESUID, int(account.Uid)))
		if err == nil {
			do()
		}
		// A thread that cannot change back stays locked, and so ends with the goroutine.
		if errors.Join(setEffective(unix.SYS_SETRESUID, uid), setEffective(unix.SYS_SETRESGID, gid), unix.Setgroups(groups)) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	if err := <-result; err != nil {
		return fmt.Errorf("act as user %d: %w", account.Uid, err)
	}
	return nil
}

// setEffective changes one thread's effective user or group. The library's calls change all threads.
// The real and saved ids stay root's, so the account can neither signal nor trace the thread.
func setEffective(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
