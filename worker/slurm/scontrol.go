package slurm

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"ringside/formats/slurm"
	"ringside/wire"
	"ringside/worker/rsh"
)

func scontrol(job *Job, relay *rsh.Relay, args []string) error {
	words := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return slices.Contains([]string{"-o", "--oneliner", "-Q", "--quiet"}, arg) })
	word := func(i int) string {
		if i < len(words) {
			return words[i]
		}
		return ""
	}
	shows := func(what string) bool { // It may be abbreviated.
		return strings.EqualFold(word(0), "show") && len(word(1)) > len("host") && strings.HasPrefix(what, strings.ToLower(word(1)))
	}
	switch {
	case shows("hostnames"):
		list := cmp.Or(word(2), os.Getenv("SLURM_JOB_NODELIST"), slurm.Compress(job.Names))
		return showHosts(list, func(names []string) string { return strings.Join(names, "\n") })
	case shows("hostlist") && len(words) == 3:
		return showHosts(word(2), slurm.Compress)
	case strings.EqualFold(word(0), "requeue") && len(words) == 2:
		return requeue(job, relay, word(1))
	case slices.Contains([]string{"version", "--version", "-V"}, word(0)):
		fmt.Println(version)
		return nil
	}
	return fmt.Errorf("%.200q is not supported; a job on Ringside has show hostnames [LIST], show hostlist NAMES and requeue $SLURM_JOB_ID", strings.Join(args, " "))
}

func showHosts(list string, format func([]string) string) error {
	names, err := slurm.Expand(list)
	if err != nil {
		return fmt.Errorf("invalid hostlist: %w", err)
	}
	_, err = fmt.Println(format(names))
	return err
}

func requeue(job *Job, relay *rsh.Relay, id string) error {
	if !job.isNamed(id) {
		return fmt.Errorf("%.40q is not this job's id, which is %s; a job can requeue only itself", id, job.Pattern.JobID)
	}
	signal.Ignore(syscall.SIGTERM) // The job's stop may come before the answer.
	if err := relay.Call(context.Background(), http.MethodPost, wire.RequeuePath, nil, nil); err != nil {
		return fmt.Errorf("cannot requeue job %s: %w", id, err)
	}
	return nil
}
