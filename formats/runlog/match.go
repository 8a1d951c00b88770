package runlog

import (
	"cmp"
	"slices"
	"sync"

	"ringside/formats/textfile"
	"ringside/spec"
)

// signature is a failure signature: one way in which a log shows a cause. A row needs only its code, words and advice.
type signature struct {
	code   string
	weight weight // how much the line explains; root unless set
	words  string // phrases between bars, in either case; the line has one of them
	also   string // if set, an expression that the line matches too
	unless string // if set, an expression that it does not
	soft   bool   // healthy programs print it too, in warnings
	stop   bool   // the line says that the whole job was told to end
	atExit bool   // ranks also print it while a healthy job ends
	// origin is set where the line points at something else than its code does by itself. It must not point at the node if a program can bring it about.
	origin spec.Origin
	advice string
	// builtIn is the advice for a built-in rank, where that for a user's script would not fit.
	builtIn string

	matcher matcher
}

// matches reports whether a line has the signature. raised says that the line is known to be an error.
func (s *signature) matches(text []byte, raised bool) bool {
	if !s.matcher.matches(text) {
		return false
	}
	return raised || !s.soft || !harmless.Match(text)
}

// Match is a failure signature that an error has.
type Match struct {
	Code string
	// Advice is for a built-in rank.
	Advice string
	weight weight
}

// Outweighs reports whether m explains more than other does.
func (m Match) Outweighs(other Match) bool { return m.weight < other.weight }

// MatchError finds the signature of a line that is known to be an error.
func MatchError(line string) (Match, bool) {
	worthMatching() // compiles the signatures
	found := signatureOf([]byte(line), true)
	if found == nil {
		return Match{}, false
	}
	return Match{Code: found.code, Advice: cmp.Or(found.builtIn, found.advice), weight: found.weight}, true
}

// signatureOf is the first signature that a line has, or nil. raised says that the line is known to be an error.
func signatureOf(text []byte, raised bool) *signature {
	for _, s := range signatures {
		if s.matches(text, raised) {
			return s
		}
	}
	return nil
}

// worthMatching passes the lines that a signature, or [Failures.Line] itself, may want. The signatures are
// compiled on first use, and not at each start of the program.
var worthMatching = sync.OnceValue(compileSignatures)

func compileSignatures() *textfile.Keywords {
	all := []string{"using network", "NET/OFI", "NET/Plugin", "NET/UCX", "NET/FasTrak", "NET/GPUDirect", "NET plugin", ascendKeyword, watchdogKeyword, chainKeyword}
	all = slices.Concat(all, tracebackKeywords, shutdownKeywords, compileLauncherLines())
	for _, s := range signatures {
		s.matcher = newMatcher(s.words, s.also, s.unless)
		all = append(all, s.matcher.phrases...)
	}
	slices.Sort(all)
	return textfile.NewKeywords(slices.Compact(all)...)
}
