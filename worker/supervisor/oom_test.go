package supervisor

import (
	"testing"

	"ringside/spec"
	"ringside/wire"
)

func TestASIGKILLIsHostOOMOnlyWithTheKernelsCount(t *testing.T) {
	for _, c := range []struct {
		exit  wire.Exit
		last  string
		kills int
		want  bool
	}{
		{wire.Exit{Code: 137}, "", 1, true},
		{wire.Exit{Code: 1}, "traceback : Signal 9 (SIGKILL) received by PID 7", 1, true},
		{wire.Exit{Code: 137}, "", 0, false},
		{wire.Exit{Code: 137, Stopped: true}, "", 1, false},
		{wire.Exit{Code: 1}, "KeyError", 1, false},
	} {
		if cause := explainKill(&c.exit, c.last, c.kills); (cause != nil && cause.Code == spec.CauseHostOOM) != c.want {
			t.Errorf("%+v gives %v", c, cause)
		}
	}
}
