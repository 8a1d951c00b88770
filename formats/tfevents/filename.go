package tfevents

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// nameMark is in the name of every event file: events.out.tfevents.TIME.HOST, which most writers follow with .PID.COUNT.
const nameMark = "tfevents"

var (
	// otherFormats are the extensions of files that other tools name after an event file.
	otherFormats = []string{".gz", ".zip", ".tar", ".zst", ".csv", ".json", ".txt", ".lock", ".metadata", ".sagemaker-uploaded"}
	// skippedFolders hold installed packages, or wandb's copies of event files.
	skippedFolders = []string{"__pycache__", "node_modules", "site-packages", "wandb"}
)

// IsFileName reports whether a file's name, without its folder, is that of an event file.
// A hidden one is not, since rsync and macOS put such files beside the real one.
func IsFileName(name string) bool {
	if strings.HasPrefix(name, ".") || !strings.Contains(name+".", "."+nameMark+".") {
		return false
	}
	return !slices.Contains(otherFormats, path.Ext(name))
}

// MayHaveFiles reports whether a folder of this name is worth searching.
func MayHaveFiles(name string) bool {
	return !strings.HasPrefix(name, ".") && !slices.Contains(skippedFolders, name)
}

// Writer is who wrote a file, as far as its name says.
type Writer struct {
	// text is all that follows the time. A host's name may have dots, so only a known one can be cut from it.
	text string
}

// WriterOf reads a file's name.
func WriterOf(name string) Writer {
	_, rest, _ := strings.Cut(name, nameMark+".")
	_, text, _ := strings.Cut(rest, ".")
	return Writer{text}
}

// On reports whether the writer ran on a host. pid is its process there, or 0 if the name has none.
func (w Writer) On(host string) (pid int, on bool) {
	rest, found := strings.CutPrefix(w.text, host)
	if !found || host == "" {
		return 0, false
	}
	if rest == "" || rest[0] == '_' { // tensorboardX puts a script's suffix right after the host.
		return 0, true
	}
	rest, found = strings.CutPrefix(rest, ".")
	if !found {
		return 0, false
	}
	number, _, _ := strings.Cut(rest, ".")
	pid, err := strconv.Atoi(number)
	if err != nil {
		return 0, true
	}
	return pid, true
}

// NamesMachine reports whether the name has a host that can be a machine. Docker calls a container by 12 hexadecimal digits.
func (w Writer) NamesMachine() bool {
	host, _, _ := strings.Cut(w.text, ".")
	_, err := strconv.ParseUint(host, 16, 64)
	isContainer := len(host) == 12 && err == nil
	return host != "" && !isContainer
}
