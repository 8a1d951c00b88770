package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"ringside/worker/container"
)

// checkApptainer never fails, since only runs with an image need it.
func checkApptainer(ctx context.Context, runAs bool) Result {
	const name = "Apptainer"
	program, _ := os.Executable() // without it, the check says what is wrong
	found, err := container.Find(ctx, program, os.Environ())
	switch {
	case errors.Is(err, container.ErrNotInstalled):
		return Result{name, NotApplicable, "it is not on PATH, so this node gets no run with an image",
			"To run images, install the package apptainer (conda-forge, EPEL, or apptainer.org for Debian and Ubuntu), and restart the worker."}
	case err != nil:
		return Result{name, Warning, err.Error() + "; this node gets no run with an image",
			"Allow user namespaces (sysctl user.max_user_namespaces, and AppArmor on Ubuntu), or install apptainer-suid. Then restart the worker."}
	case !hasFUSE(runAs):
		return Result{name, Warning, found.Version + ", but ranks cannot open /dev/fuse, so each unpacks its image before it starts",
			"Load the module fuse, and give /dev/fuse mode 666."}
	}
	return Result{name, OK, fmt.Sprintf("%s, at %s", found.Version, found.Path), ""}
}

func hasFUSE(forAll bool) bool {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer device.Close()
	info, err := device.Stat()
	return err == nil && (!forAll || info.Mode()&0o006 == 0o006)
}
