package runlog

import (
	"cmp"
	"slices"
	"strconv"

	"ringside/formats/textfile"
	"ringside/spec"
)

// Exits is what launchers said of the ranks that failed by themselves: not because the launcher stopped them, nor after losing a peer.
type Exits struct {
	// First is the first such world rank. Several says that there are more. Host is where all of them ran, if that is known.
	First   *int   `json:"first,omitempty"`
	Several bool   `json:"several,omitempty"`
	Host    string `json:"host,omitempty"`
	// Death is the line that reported the first, and Signal is what it died of.
	Death  *Failure `json:"death,omitempty"`
	Signal Signal   `json:"signal,omitempty"`

	// Reported says that a launcher has reported a bad end, whether or not that rank counts.
	Reported bool `json:"reported,omitempty"`

	// Followers are the world ranks that said that they lost a peer, or timed out. MoreFollowers says that there are others, which are not known.
	Followers     []int `json:"followers,omitempty"`
	MoreFollowers bool  `json:"more_followers,omitempty"`
	// CleaningUp says that the launcher has begun to end all ranks. Closed has the pids of those that torchrun has told to end.
	CleaningUp bool  `json:"cleaning_up,omitempty"`
	Closed     []int `json:"closed,omitempty"`

	// Torchrun says that torchrun reported. The tasks of srun or mpirun are then torchruns, and not world ranks.
	Torchrun bool `json:"torchrun,omitempty"`
	// Listed and ListedHost are from the latest entry of a report. Root says that the entry is torchrun's root cause.
	Listed     *int   `json:"listed,omitempty"`
	ListedHost string `json:"listed_host,omitempty"`
	Root       bool   `json:"root,omitempty"`
}

// maxRemembered bounds the followers and the closed pids.
const maxRemembered = 256

// exit is the bad end of one rank, or of several alike.
type exit struct {
	line      labelledLine
	worldRank *int
	several   bool
	host      string
	signal    Signal
}

// Only is the world rank that failed, or nil unless there is exactly one.
func (e *Exits) Only() *int {
	if e.Several {
		return nil
	}
	return e.First
}

// any reports whether some rank failed by itself. A reading that an older release stored has no Death.
func (e *Exits) any() bool { return e.Death != nil || e.First != nil || e.Several }

// noteFollower takes a rank that has shown an echo of another's failure. worldRank is nil if its line states none.
func (e *Exits) noteFollower(worldRank *int) {
	switch {
	case worldRank == nil || len(e.Followers) >= maxRemembered:
		e.MoreFollowers = true
	case !slices.Contains(e.Followers, *worldRank):
		e.Followers = append(e.Followers, *worldRank)
	}
}

// line takes the log's next line.
func (e *Exits) line(line labelledLine) {
	form, fields := readLauncherLine(line.text)
	if form == nil {
		return
	}
	ended := exit{
		line:      line,
		worldRank: number(fields["rank"]),
		several:   fields["ranks"] != "",
		host:      nodeName(fields["host"]),
		signal:    signalNamed(fields["signal"]),
	}
	if code := number(fields["code"]); code != nil {
		ended.signal = SignalOfCode(*code)
	}
	if status := number(fields["status"]); status != nil {
		ended.signal = signalOfStatus(*status)
	}
	if form.hostInPrefix {
		ended.host = nodeName(line.prefix.Host)
	}
	switch form.says {
	case exited, killed:
		if form.says == exited || ended.signal != 0 {
			e.addInOrder(ended)
		}
	case givesCode:
		if e.Death != nil && e.Death.Line == line.number-1 {
			e.setDeath(ended)
		} else if e.Listed != nil && !e.Torchrun && e.lacksNameOf(ended) {
			e.First = e.Listed
		}
	case cleansUp:
		e.CleaningUp = true
	case closes:
		e.Closed = append(e.Closed[max(len(e.Closed)+1-maxRemembered, 0):], *number(fields["pid"]))
	case listsRoot:
		e.Root = true
	case listsHost:
		e.ListedHost = ended.host
	case listsRank:
		e.noteTorchrun()
		e.Listed = ended.worldRank
	case listsExitCode:
		e.addListed(ended, *number(fields["pid"]))
	case hydraProcess:
		e.Listed = ended.worldRank
		e.ListedHost = ended.host
	case hydraEnd:
		e.addFromHydra(ended)
	}
}

// addFromHydra takes the end of an entry of Hydra's report. That does not tell the ranks that Hydra ended from those that another killed.
func (e *Exits) addFromHydra(ended exit) {
	if ended.signal == sigKill || ended.signal.asksToStop() {
		return
	}
	ended.worldRank = e.Listed
	ended.host = e.ListedHost
	e.addInOrder(ended)
}

// noteTorchrun takes back the ranks that another launcher has named, since those were torchruns.
func (e *Exits) noteTorchrun() {
	if e.Torchrun {
		return
	}
	e.Torchrun = true
	e.First = nil
	e.Several = false
	if !e.Signal.strikesAlone() {
		e.Death = nil
		e.Signal = 0
		e.Host = ""
	}
}

// addListed takes the last line of an entry of torchrun's report, which also lists the ranks that torchrun itself ended.
func (e *Exits) addListed(ended exit, pid int) {
	root := e.Root
	e.Root = false
	closed := ended.signal == sigTerminate || slices.Contains(e.Closed, pid)
	if closed && !root {
		return
	}
	ended.worldRank = e.Listed
	ended.host = e.ListedHost
	// A rank that has recorded its error and then hangs is the root cause, with torchrun's own SIGKILL as its exit code.
	if closed && e.followed(ended) {
		return
	}
	e.add(ended)
}

// addInOrder takes an exit from a launcher that reports each as it happens. After the first, such a launcher kills the rest.
func (e *Exits) addInOrder(ended exit) {
	mayBeCleanUp := ended.signal.asksToStop() || ended.signal == sigKill && e.Signal != sigKill
	if mayBeCleanUp && e.any() {
		return
	}
	// Only ranks that lost a peer have ended so far, and the launcher stops the rest for that.
	if ended.signal.asksToStop() && e.Reported {
		e.CleaningUp = true
	}
	if e.Torchrun {
		if e.any() || !ended.signal.strikesAlone() {
			return
		}
		ended.worldRank = nil
	} else {
		e.Listed = ended.worldRank
	}
	e.add(ended)
}

// add counts an exit, unless the launcher or a lost peer led to it. A death by a signal such as SIGSEGV replaces any other kind.
func (e *Exits) add(ended exit) {
	e.Reported = true
	struck := ended.signal.strikesAlone()
	switch {
	case e.CleaningUp:
	case !struck && (e.Signal.strikesAlone() || e.followed(ended)):
	case !e.any() || struck && !e.Signal.strikesAlone():
		e.First = ended.worldRank
		e.Several = ended.several
		e.Host = ended.host
		e.setDeath(ended)
	case e.lacksNameOf(ended) && !ended.several && !differentHosts(e.Host, ended.host):
		e.First = ended.worldRank
		e.Host = cmp.Or(ended.host, e.Host)
	case ended.several || differ(e.First, ended.worldRank) || differentHosts(e.Host, ended.host):
		e.Several = true
		if ended.host != e.Host {
			e.Host = ""
		}
	}
}

// lacksNameOf reports whether the death so far names no rank, and is by the same signal. A rank's shell tells of it before the launcher does.
func (e *Exits) lacksNameOf(ended exit) bool {
	return e.First == nil && !e.Several && e.Signal.strikesAlone() && e.Signal == ended.signal
}

// followed reports whether the ranks had lost a peer before they ended.
func (e *Exits) followed(ended exit) bool {
	if ended.worldRank == nil {
		return len(e.Followers) > 0 || e.MoreFollowers
	}
	return slices.Contains(e.Followers, *ended.worldRank)
}

const silentAdvice = "The launcher reports that this rank failed, and the log does not say why. Read its last lines; PYTHONFAULTHANDLER=1 shows a crash in native code."

// setDeath makes this exit the one that explains the others.
func (e *Exits) setDeath(ended exit) {
	code, advice := ended.signal.Explain()
	e.Signal = ended.signal
	e.Death = &Failure{
		Cause: spec.Cause{Code: code, Line: ended.line.number, Evidence: describeDeath(ended), Advice: cmp.Or(advice, silentAdvice)},
		Stop:  ended.signal.asksToStop(),
	}
}

// describeDeath quotes the line, or its end if it is long: DeepSpeed prints the whole command before the exit code.
func describeDeath(ended exit) string {
	const enough = 300
	text := ended.line.text
	quote := textfile.Excerpt(text[max(len(text)-enough, 0):])
	if len(text) > enough {
		quote = "…" + quote
	}
	if ended.signal.asksToStop() || ended.signal.strikesAlone() {
		return "the launcher reports " + signalNames[ended.signal][0] + ": " + quote
	}
	return quote
}

// number is nil for text that is not a whole number.
func number(text string) *int {
	n, err := strconv.Atoi(text)
	if err != nil {
		return nil
	}
	return &n
}
