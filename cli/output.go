package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"

	"ringside/spec"
)

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printable is for text from ranks and other users, whose control characters must not reach the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
}

// table aligns columns.
type table struct{ w *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(t.w, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

// field is an indented name and value, left out if the value is empty.
func (t table) field(name string, value any) {
	if value != "" {
		t.row("  "+name, value)
	}
}

// flush ignores an error, since there is nowhere left to report it.
func (t table) flush() { _ = t.w.Flush() }

func localTime(moment time.Time) string { return moment.Local().Format(time.DateTime) }

// duration is how long a run has been, or was, on its nodes.
func duration(run spec.Run) string {
	switch {
	case run.StartedAt == nil:
		return "-"
	case run.EndedAt == nil:
		return span(time.Since(*run.StartedAt))
	default:
		return span(run.EndedAt.Sub(*run.StartedAt))
	}
}

// span formats a length of time to about two figures.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
	}
}

// printAs prints a value as JSON, or else as a table.
func printAs[T any](a *app, value T, write func(table, T)) error {
	if a.json {
		return a.printJSON(value)
	}
	t := newTable(a.stdout)
	write(t, value)
	t.flush()
	return nil
}

// uploadProgress redraws one line on a terminal, and elsewhere writes one every few seconds.
func (a *app) uploadProgress() func(path string, sent, size int64) {
	start := ""
	end := "\n"
	every := 5 * time.Second
	if file, ok := a.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		start = "\r"
		end = ""
		every = 100 * time.Millisecond
	}
	shown := time.Now()
	return func(path string, sent, size int64) {
		if sent == size {
			fmt.Fprintf(a.stderr, "%suploading %s: 100%% of %.1f MB\n", start, path, float64(size)/1e6)
		} else if time.Since(shown) >= every {
			shown = time.Now()
			fmt.Fprintf(a.stderr, "%suploading %s: %3d%% of %.1f MB%s", start, path, 100*sent/size, float64(size)/1e6, end)
		}
	}
}

func (a *app) logger(level slog.Leveler) *slog.Logger {
	return slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: level}))
}
