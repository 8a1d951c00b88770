package runlog

import (
	"sync"

	"ringside/formats/textfile"
)

// shutdownKeywords are on the lines that show a rank leaving of its own accord. They are PyTorch's and DeepSpeed's.
var shutdownKeywords = []string{
	"was not called before program exit", "has NOT been destroyed before we destruct", "worker group successfully finished", "exits successfully",
}

var showsShutdown = sync.OnceValue(func() *textfile.Keywords { return textfile.NewKeywords(shutdownKeywords...) })

// Cause is [Failures.Cause] for a log whose exit code is not known. What ranks also print at
// the end of a healthy run is no cause, if the program got that far and no launcher reports a failure.
func (s *Saved) Cause() *Failure {
	cause := s.Failures.Cause()
	if cause == nil || !cause.AtExit {
		return cause
	}
	ran := s.Failures.ShuttingDown || len(s.Series) > 0
	failed := s.Failures.Exits.Reported || s.Failures.First[vague] != nil
	if ran && !failed {
		return nil
	}
	return cause
}
