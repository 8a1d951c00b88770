package channels

import (
	"encoding/json"
	"fmt"
	"math"

	"ringside/spec"
	"ringside/store"
)

// checkFunc checks a client's request, and describes it for the audit record.
type checkFunc func(run *store.Run, request json.RawMessage) (detail string, err error)

var kinds = map[spec.ChannelKind]checkFunc{
	spec.ChannelForward: checkForward,
	spec.ChannelExec:    checkExec,
	spec.ChannelShell:   checkShell,
}

func checkForward(_ *store.Run, request json.RawMessage) (string, error) {
	var forward spec.Forward
	if err := json.Unmarshal(request, &forward); err != nil || forward.Port < 1 || forward.Port > math.MaxUint16 {
		return "", spec.InvalidField("port", "must be a number from 1 to %d", math.MaxUint16)
	}
	return fmt.Sprint("port ", forward.Port), nil
}
