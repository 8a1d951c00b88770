package worker

import (
	"fmt"
	"strings"
	"testing"

	"ringside/spec"
)

func TestACrashedPreflightCheckShowsNoPartOfALongSecretThatHoldsOthers(t *testing.T) {
	allocation := builtIn("a", `echo "login $LOGIN"; exit 1`)
	allocation.Hold = true
	allocation.Preflight = new(0)
	allocation.Secrets = map[string]string{}
	login := ""
	for i := range 30 {
		user := fmt.Sprintf("user%02d", i)
		allocation.Secrets[fmt.Sprint("USER_", i)] = user
		login += user
	}
	allocation.Secrets["LOGIN"] = login + strings.Repeat(":hunter2", 200) // longer than the evidence quotes
	wantCause(t, startNode(t).run(allocation).Cause, spec.CauseBadNode, "login "+spec.SecretMask("LOGIN"))
}
