package sbatch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"ringside/formats/textfile"
	"ringside/spec"
)

// MaxScriptBytes bounds a batch script.
const MaxScriptBytes = 1 << 20

const directive = "#SBATCH"

// ReadScript reads a script as editors save it, and returns it as UTF-8 with LF line ends. Nothing else in it changes.
func ReadScript(r io.Reader) (string, error) {
	decoded, err := textfile.Decode(r)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(decoded, MaxScriptBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxScriptBytes {
		return "", textfile.Problemf(0, "the script is over the limit of %viB; keep its data in other files", spec.Size(MaxScriptBytes))
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", textfile.Problemf(0, "the file holds a NUL, so it is a program or UTF-16, and no script; save it as UTF-8, or run a program with --wrap")
	}
	text := strings.TrimSuffix(strings.TrimLeft(string(data), "\uFEFF"), "\x1a") // DOS's end of file
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) && !isComment(line) {
			return "", textfile.Problemf(i+1, "the line is not UTF-8; convert the file, as with iconv -f latin1 -t utf-8")
		}
		lines[i] = strings.ToValidUTF8(strings.TrimRight(line, "\r"), "?")
	}
	return strings.Join(lines, "\n"), nil
}

func isComment(line string) bool {
	return strings.HasPrefix(strings.TrimSpace(line), "#") && !strings.HasPrefix(line, directive)
}

// readDirectives applies the #SBATCH lines before the script's first command, and notes those that Slurm passes over too.
func (j *Job) readDirectives(file string) {
	started := false
	number := 0
	for line := range strings.Lines(j.Script) {
		number++
		trimmed := strings.TrimSpace(line)
		if !strings.HasPrefix(trimmed, "#") {
			started = started || trimmed != ""
			continue
		}
		origin := fmt.Sprintf("%s:%d", file, number)
		isDirective := strings.HasPrefix(trimmed, directive)
		switch {
		case started && isDirective:
			j.notef(origin, "#SBATCH lines after the first command have no effect, as in Slurm")
			return
		case started:
		case strings.HasPrefix(line, directive):
			j.readDirective(origin, line[len(directive):])
		case isDirective:
			j.notef(origin, "an indented #SBATCH line has no effect, as in Slurm")
		case strings.HasPrefix(line, "#PBS -") || strings.HasPrefix(line, "#BSUB -"):
			j.notef(origin, "only #SBATCH lines are read")
		}
	}
}

func (j *Job) readDirective(origin, text string) {
	words, err := splitDirective(text)
	if err != nil {
		j.failf(origin, "%v", err)
		return
	}
	settings, rest, errs := Options.Parse(words)
	for _, setting := range settings {
		if setting.Option.Name == "wrap" {
			j.failf(origin, "--wrap takes the place of a script; give it on the command line")
			continue
		}
		j.apply(origin, setting)
	}
	for _, err := range errs {
		j.failf(origin, "%v", err)
	}
	switch {
	case len(rest) == 0 || len(errs) > 0: // what follows an unknown option is likely its value
	case rest[0] == "hetjob" || rest[0] == "packjob" || rest[0] == ":":
		j.failf(origin, "%s is not supported; submit each part as a job of its own", rest[0])
	default:
		j.failf(origin, "%.60q is not an option; start one with - or --, and put a value that has spaces in quotes", rest[0])
	}
}

// splitDirective splits a line into words as Slurm does: with quotes and backslashes, up to a #, and with no expansion.
func splitDirective(text string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	inWord, escaped := false, false
	endWord := func() {
		if inWord {
			words = append(words, word.String())
		}
		word.Reset()
		inWord = false
	}
	for _, r := range strings.TrimSuffix(text, "\n") {
		switch {
		case escaped:
			word.WriteRune(r)
			inWord = true
			escaped = false
		case r == '\\':
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote = r
			inWord = true
		case r == '#':
			endWord()
			return words, nil
		case unicode.IsSpace(r) || r == '\u200b':
			endWord()
		default:
			word.WriteRune(r)
			inWord = true
		}
	}
	if quote != 0 {
		return nil, errors.New("the line has a " + string(quote) + " that is not closed")
	}
	endWord()
	return words, nil
}
