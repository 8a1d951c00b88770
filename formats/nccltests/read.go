package nccltests

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"

	"ringside/formats/textfile"
	"ringside/spec"
)

// The most that is read from one log.
const (
	MaxSweeps  = 10_000
	MaxEntries = 100_000 // rows and devices
)

// Read finds every sweep in a saved log. The problems are lines that were left out or are ambiguous.
func Read(r io.Reader) ([]spec.Sweep, textfile.Problems, error) {
	var reader Reader
	if err := textfile.Scan(r, reader.Line); err != nil {
		return nil, nil, err
	}
	sweeps, problems := reader.Finish()
	return sweeps, problems, nil
}

// HeadsTable reports whether a line may be the header of a table.
func HeadsTable(line []byte) bool {
	return bytes.Contains(line, []byte("busbw")) || bytes.Contains(line, []byte(hcclBandwidth))
}

// Reader reads the output of nccl-tests, rccl-tests and hccl_test line by line. The zero value is ready.
type Reader struct {
	tables   []*table
	bySource map[string]*table // programs that ran side by side each print a table
	between  facts             // facts from lines outside any table
	commands []string          // the collectives of the command lines since the last table
	hosts    map[string]bool
	broken   int // how many tables wait for the rest of a row
	entries  int
	full     bool
	problems textfile.Problems

	line       int // the number of the line that is being read
	hasHCCL    bool
	wrongSizes []wrongSize
}

// stage is a part of a program's output. A part that does not follow the last starts a new sweep.
type stage int

const (
	stageVersion stage = iota + 1
	stageStart
	stageSettings
	stageDevices
	stageBanner
	stageHeader
	stageRows
	stageFooter
)

// table is a sweep that is being read.
type table struct {
	sweep  spec.Sweep
	facts  facts
	stage  stage
	groups map[string]int // how many devices each communicator has
	banner string         // the line that names the halves
	layout *layout        // nil without a header
	hccl   hcclColumns    // nil unless the header is hccl_test's

	source              string
	labelRank           int // the rank in the launcher's label, or 0
	firstStage          stage
	firstLine, lastLine int
	pieces              []facts // the facts of the tables that were joined to it

	brokenRow  []string // the cells of a row that is not complete yet
	brokenLine int
}

var (
	keywords = textfile.NewKeywords("ccl", "_perf", "nthread", "using devices", " pid ", "-place", "busbw", "bus bandwidth",
		"collective test", "# transport", networkLabel, gpuDirectLabel,
		" int ", "int8", "int32", "int64", " char ", " half", "float", "double", "bf16", " fp8", " f8e", " n/a ",
		hcclSettings, hcclBandwidth, "_test -", "check result failed")

	programPattern = regexp.MustCompile(`Collective test (starting|concluded): +(?:\S*/)?(\w+)`)
	commandPattern = regexp.MustCompile(`(?:^|[\s/])([a-z_]+)_perf(?:_mpi)? +-`)
	devicePattern  = regexp.MustCompile(`Rank +(\d{1,7}) +(?:Group +(\d{1,7}) +)?Pid +(\d{1,10}) +on +(\S+) +device +(\d{1,5}) +\[([^\]]*)\](.*)`)
	averagePattern = regexp.MustCompile(`Avg bus bandwidth\s*:\s*(\S+)`)
)

// Line takes the log's next line.
func (r *Reader) Line(line textfile.Line) {
	if r.full || !r.mayRead(line.Text) {
		return
	}
	if len(r.tables) >= MaxSweeps || r.entries >= MaxEntries {
		r.full = true
		r.problems = append(r.problems, *textfile.Problemf(line.Number,
			"sweeps are not read past here: the limit is %d sweeps, or %d rows and devices; split the file", MaxSweeps, MaxEntries))
		return
	}
	prefix, rest := textfile.CutPrefix(line.Text)
	text := string(rest)
	r.line = line.Number
	if !r.hcclLine(prefix.Source, text) && !r.heading(prefix.Source, text) {
		row := text
		if own := line.Text[:len(line.Text)-len(rest)]; len(own) > 0 {
			row = strings.ReplaceAll(text, string(own), " ")
		}
		r.row(prefix.Source, splitCells(row, r.hosts))
	}
	if t := r.bySource[prefix.Source]; t != nil && t.firstLine == line.Number {
		t.labelRank = valueOr(prefix.Rank, 0)
	}
	if n := len(r.tables); n > 0 && r.tables[n-1].stage < stageFooter {
		r.tables[n-1].facts.learn(text)
	} else {
		r.between.learn(text)
	}
}

// mayRead rules out most lines cheaply. A piece of a row has no keyword, and neither has a row of hccl_test.
func (r *Reader) mayRead(line []byte) bool {
	return r.broken > 0 || keywords.In(line) || r.hasHCCL && bytes.IndexByte(line, '|') >= 0
}

// heading reads the lines around the rows, and reports whether text was one.
func (r *Reader) heading(source, text string) bool {
	match := func(mark string, pattern *regexp.Regexp, m *[]string) bool {
		if strings.Contains(text, mark) {
			*m = pattern.FindStringSubmatch(text)
		}
		return *m != nil
	}
	var m []string
	switch {
	case strings.Contains(text, "ccl-tests version "):
		r.enter(source, stageVersion)
	case match("Collective test ", programPattern, &m):
		t := r.bySource[source]
		if m[1] == "starting" {
			t = r.enter(source, stageStart)
		}
		if t != nil {
			name, _, _ := strings.Cut(m[2], "_perf")
			t.sweep.Collective = new(label(name))
		}
	case strings.Contains(text, "nThread") && strings.Contains(text, " minBytes "):
		r.enter(source, stageSettings)
	case strings.Contains(text, "# Using devices"):
		r.enter(source, stageDevices)
	case match(" Pid ", devicePattern, &m):
		r.device(r.within(source, stageDevices), m)
	case strings.Contains(text, "busbw"):
		return r.header(source, text)
	case isBanner(text):
		r.enter(source, stageBanner).banner = strings.Clone(text[:min(len(text), 256)])
	case match("Avg bus", averagePattern, &m):
		t := r.enter(source, stageFooter)
		if value, ok := parseFigure(m[1]); ok {
			t.sweep.AvgBusBW = new(spec.Float(value))
		}
	case match("_perf", commandPattern, &m):
		r.noteCommand(m[1])
	default:
		return false
	}
	return true
}

func (r *Reader) noteCommand(collective string) {
	if len(r.commands) < 2 && !slices.Contains(r.commands, collective) {
		r.commands = append(r.commands, label(collective))
	}
}

var bannerPattern = regexp.MustCompile(`^[#\s]*(?:(?:out-of|in)-place(?: \(?\+[^)]*?\)?)?\s*)+$`)

func isBanner(text string) bool {
	return strings.Contains(text, "-place") && strings.Contains(text, "#") && bannerPattern.MatchString(text)
}

// enter moves a source's table on to a stage, or starts its next table there.
func (r *Reader) enter(source string, s stage) *table {
	t := r.bySource[source]
	if t != nil {
		r.dropBrokenRow(t)
	}
	if t == nil || t.stage >= s {
		t = &table{facts: r.between, sweep: spec.Sweep{Rows: []spec.SweepRow{}}, source: source, firstStage: s, firstLine: r.line}
		if len(r.commands) == 1 {
			t.sweep.Collective = &r.commands[0]
		}
		if r.bySource == nil {
			r.bySource = map[string]*table{}
			r.hosts = map[string]bool{}
		}
		r.tables = append(r.tables, t)
		r.bySource[source] = t
		r.between = facts{}
		r.commands = nil
	}
	t.stage = s
	t.lastLine = r.line
	return t
}

// within is like enter, for a stage that spans several lines.
func (r *Reader) within(source string, s stage) *table {
	if t := r.bySource[source]; t != nil && t.stage == s {
		t.lastLine = r.line
		return t
	}
	return r.enter(source, s)
}

func (r *Reader) device(t *table, m []string) {
	device := spec.SweepDevice{Rank: atoi(m[1]), PID: atoi(m[3]), Node: label(m[4]), Device: atoi(m[5]), BusID: label(m[6]), Name: label(m[7])}
	if t.groups == nil {
		t.groups = map[string]int{}
	}
	t.groups[label(m[2])]++
	t.sweep.Devices = append(t.sweep.Devices, device)
	r.hosts[device.Node] = true
	r.entries++
}

func (r *Reader) header(source, text string) bool {
	cells := splitCells(text, r.hosts)
	l, ok := parseHeader(cells)
	if !ok {
		return false
	}
	t := r.enter(source, stageHeader)
	if l.count("time") == 1 {
		l.inPlaceOnly = !strings.Contains(t.banner, "out-of-place")
		if t.banner == "" {
			r.problems.Addf(r.line, "the table has one half, and the line above that names it is missing; it is read as in-place")
		}
	}
	t.layout = &l
	return true
}

// row reads a row, or a piece of one.
func (r *Reader) row(source string, cells []string) {
	t := r.bySource[source]
	switch start := rowStart(cells); {
	case start >= 0:
		if t == nil || t.stage == stageFooter {
			// With no table above it, prose that starts like a row is not one.
			if len(cells) < start+4 || !isFigure(cells[start+3]) && !opPattern.MatchString(cells[start+3]) {
				return
			}
		}
		t = r.within(source, stageRows)
		r.dropBrokenRow(t)
		cells = cells[start:]
		t.brokenLine = r.line
	case t != nil && t.brokenRow != nil && len(cells) > 0 && isFigure(cells[0]) && len(t.brokenRow) < 64:
		cells = append(t.brokenRow, cells...)
		t.brokenRow = nil
		r.broken--
	default:
		return
	}

	row, complete := t.parseRow(cells)
	if !complete {
		t.brokenRow = cells
		r.broken++
		return
	}
	if n := len(t.sweep.Rows); t.layout == nil && n > 0 && row.Size < t.sweep.Rows[n-1].Size {
		t = r.enter(source, stageRows) // without headers, only the sizes show where a sweep starts
	}
	t.sweep.Rows = append(t.sweep.Rows, row)
	r.entries++
}

// parseRow reads cells by the table's header or, if it has none, by a guessed layout.
func (t *table) parseRow(cells []string) (row spec.SweepRow, complete bool) {
	if t.layout != nil {
		return t.layout.parseRow(cells)
	}
	guessed, ok := guessLayout(cells)
	if !ok {
		return row, false
	}
	return guessed.parseRow(cells)
}

func (r *Reader) dropBrokenRow(t *table) {
	if t.brokenRow == nil {
		return
	}
	why := "it is cut short, or does not fit the header"
	if t.layout == nil {
		why = "its columns cannot be told apart without the table's header"
	}
	r.problems.Addf(t.brokenLine, "the row of size %.20s is left out: %s", t.brokenRow[0], why)
	t.brokenRow = nil
	r.broken--
}

// Finish ends the log, and returns what it held.
func (r *Reader) Finish() ([]spec.Sweep, textfile.Problems) {
	for _, t := range r.tables {
		r.dropBrokenRow(t)
	}
	r.applyWrongSizes()
	tables := joinMixedCopies(r.tables)
	countLabelledCopies(tables)
	sweeps := make([]spec.Sweep, len(tables))
	for i, t := range tables {
		sweep := &sweeps[i]
		*sweep = t.sweep
		sweep.Index = i
		sweep.Ranks = known(t.ranks())
		for j := range sweep.Rows {
			sweep.Rows[j].Sweep = i
		}
		t.facts.fill(sweep)
		for _, piece := range t.pieces {
			piece.fill(sweep)
		}
		if i == len(sweeps)-1 {
			r.between.fill(sweep) // other ranks' lines may follow the table
		}
		if len(sweep.Devices) > 0 {
			sweep.Transport = cmp.Or(sweep.Transport, new(spec.TransportNCCL))
		}
	}
	return sweeps, r.problems
}

// ranks is the size of the communicator, or 0 if the devices do not show it.
func (t *table) ranks() (n int) {
	if len(t.groups) > 1 { // NCCL_TESTS_SPLIT runs several communicators side by side
		for _, size := range t.groups {
			n = max(n, size)
		}
		return n
	}
	for _, device := range t.sweep.Devices {
		n = max(n, device.Rank+1) // a pasted list often has its middle cut out
	}
	return n
}
