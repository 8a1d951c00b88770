package channels

import (
	"encoding/json"
	"fmt"

	"ringside/spec"
	"ringside/store"
	"ringside/wire/terminal"
)

func parseStart(request json.RawMessage) (start terminal.Start, with string, err error) {
	if err := json.Unmarshal(request, &start); err != nil {
		return start, "", spec.InvalidField("request", "cannot be read: %v", err)
	}
	if start.Terminal == nil {
		return start, "with pipes", nil
	}
	return start, "with a terminal", nil
}

// checkExec leaves the arguments out of the audit record, since they may hold secrets.
func checkExec(_ *store.Run, request json.RawMessage) (string, error) {
	start, with, err := parseStart(request)
	if err != nil {
		return "", err
	}
	if len(start.Command) == 0 || start.Command[0] == "" {
		return "", spec.InvalidField("command", "must name a program")
	}
	return fmt.Sprintf("%.100q %s", start.Command[0], with), nil
}

func checkShell(run *store.Run, request json.RawMessage) (string, error) {
	start, with, err := parseStart(request)
	switch {
	case err != nil:
		return "", err
	case run.Spec.Shell == nil:
		return "", fmt.Errorf("run %d is not a shell: %w", run.ID, store.ErrConflict)
	case len(start.Command) > 0:
		return "", spec.InvalidField("command", "is the spec's for a shell; leave it out")
	}
	return with, nil
}
