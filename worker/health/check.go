package health

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"ringside/formats/textfile"
	"ringside/spec"
)

// runCheck runs an operator's script. While it keeps failing the finding stays that of the
// first failure, since a new one would drain a node that has been resumed.
func (m *Monitor) runCheck(ctx context.Context, path string, standing []spec.Finding) []spec.Finding {
	timeout := cmp.Or(m.CheckTimeout, time.Minute)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path)
	output := &textfile.Tail{}
	cmd.Env = m.Env
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}
	if standing != nil {
		return standing
	}
	what := "failed: " + cmp.Or(textfile.LastLine(output.Bytes()), err.Error())
	if ctx.Err() != nil {
		what = fmt.Sprintf("did not end in %v", spec.Duration(timeout))
	}
	return []spec.Finding{{Code: spec.FindingCheckScript, Detail: "the check " + filepath.Base(path) + " " + what,
		Advice: "Run " + path + " on the node, fix what it reports, and resume the node."}}
}
