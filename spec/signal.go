package spec

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"
)

// MaxRequeues is how often one run may queue again at its time limit.
const MaxRequeues = 100

// Signal tells ranks that their attempt is about to be stopped, so that they can save.
type Signal struct {
	Name   SignalName `json:"name" doc:"USR1, USR2, TERM, INT, HUP, QUIT, ALRM, URG or XCPU, with or without SIG, or its number on Linux."`
	Before *Duration  `json:"before,omitempty" doc:"How long before the timeout it is sent. Default: 1m."`
}

// SignalName names a signal in capitals and without SIG, as in USR1.
type SignalName string

// signalNumbers has Linux's numbers, whichever system reads the spec.
var signalNumbers = map[SignalName]int{"HUP": 1, "INT": 2, "QUIT": 3, "USR1": 10, "USR2": 12, "ALRM": 14, "TERM": 15, "URG": 23, "XCPU": 24}

// Number is the signal's number on Linux.
func (n SignalName) Number() int { return signalNumbers[n] }

// UnmarshalText reads forms such as USR1, SIGUSR1, usr1 and 10.
func (n *SignalName) UnmarshalText(text []byte) error {
	const choices = "use USR1, USR2, TERM, INT, HUP, QUIT, ALRM, URG or XCPU"
	given := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(string(text))), "SIG")
	for name, number := range signalNumbers {
		if given == string(name) || given == strconv.Itoa(number) {
			*n = name
			return nil
		}
	}
	switch given {
	case "KILL", "9", "STOP", "19":
		return errors.New("is a signal that no program can handle; " + choices)
	}
	return errors.New("is not a supported signal; " + choices)
}

func (s *Signal) fillDefaults() {
	s.Before = cmp.Or(s.Before, new(Duration(time.Minute)))
}

func (s *Signal) validate(p *problems, timeout Duration) {
	switch before := *s.Before; {
	case before == 0:
		p.add("signal.before", "is 0s, which leaves no time to save; use a time such as 2m")
	case timeout > 0 && before >= timeout:
		p.add("signal.before", "is %v, and must be less than the timeout of %v; shorten it, or raise timeout", before, timeout)
	}
}

func (s *Spec) validateRequeue(p *problems) {
	if s.Requeue && s.Kind == KindTrain && s.Train != nil && s.Train.CheckpointEvery == 0 {
		p.add("requeue", "needs checkpoints, or every attempt would start from the first step; set train.checkpoint_every")
	}
}
