package runlog

import "bytes"

// AscendProcess is a process that torch_npu has named. It states the world rank on one line, and the error on another that has only the pid.
type AscendProcess struct {
	PID       int `json:"pid"`
	WorldRank int `json:"world_rank"`
}

const ascendKeyword = "RankID:"

var ascendProcess = lazy(`\(PID:(\d{1,9}), Device:-?\d+, RankID:(\d{1,7})\)`)

// ascendLine reads a line that names a process. It may come before that process's error, or after it.
func (s *Failures) ascendLine(line labelledLine) {
	if !bytes.Contains(line.text, []byte(ascendKeyword)) {
		return
	}
	m := ascendProcess().FindSubmatch(line.text)
	if m == nil {
		return
	}
	s.Ascend = &AscendProcess{PID: *number(string(m[1])), WorldRank: *number(string(m[2]))}
	for _, failure := range s.First {
		s.Ascend.name(failure)
	}
}

// name gives the process's world rank to a failure that it alone printed. Either may be nil.
func (p *AscendProcess) name(failure *Failure) {
	if p == nil || failure == nil || failure.PID != p.PID || failure.Shared {
		return
	}
	if failure.WorldRank == nil || failure.TaskLabel {
		failure.Rank = new(p.WorldRank)
		failure.WorldRank = new(p.WorldRank)
		failure.TaskLabel = false
	}
}
