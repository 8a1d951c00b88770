// Package ignore says which paths of an uploaded folder .gitignore leaves out.
package ignore

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

// Record is the key, in an upload's global PAX header, of the rules that the folder inherited.
const Record = "RINGSIDE.gitignore"

// Rules is the lines that apply within one folder of an upload. Later ones win.
type Rules struct {
	// Top leads from the repository's root to the uploaded folder.
	Top   []string `json:"top"`
	Lines []line   `json:"lines"`
}

type line struct {
	Folder  []string `json:"folder"` // from the repository's root
	Text    string   `json:"text"`
	pattern gitignore.Pattern
}

// Inherited returns the rules that the enclosing repository sets above a folder. If they ignore
// the folder itself, they are dropped, since the user asked for that folder explicitly.
func Inherited(dir string) Rules {
	root := dir
	var top []string
	for !isRepository(root) {
		if root == filepath.Dir(root) {
			return Rules{}
		}
		top = slices.Insert(top, 0, filepath.Base(root))
		root = filepath.Dir(root)
	}
	files := os.DirFS(root)
	rules := Rules{Lines: readLines(files, ".git/info/exclude", nil)}
	for depth := range top {
		rules = rules.Enter(files, path.Join(top[:depth]...))
	}
	if rules.Match(path.Join(top...), true) != "" {
		return Rules{}
	}
	rules.Top = top
	return rules
}

func isRepository(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// Enter adds the .gitignore of a folder within the upload.
func (r Rules) Enter(upload fs.FS, folder string) Rules {
	r.Lines = slices.Concat(r.Lines, readLines(upload, path.Join(folder, ".gitignore"), r.locate(folder)))
	return r
}

func (r Rules) locate(name string) []string {
	name = path.Clean(name)
	if name == "." {
		return r.Top
	}
	return slices.Concat(r.Top, strings.Split(name, "/"))
}

func readLines(files fs.FS, name string, folder []string) (lines []line) {
	if info, err := fs.Stat(files, name); err != nil || !info.Mode().IsRegular() {
		return nil // most folders have none
	}
	content, _ := fs.ReadFile(files, name)
	for text := range strings.Lines(strings.TrimPrefix(string(content), "\uFEFF")) {
		text = strings.TrimRight(text, "\r\n")
		if strings.TrimSpace(text) != "" && text[0] != '#' {
			lines = append(lines, line{Folder: folder, Text: text, pattern: gitignore.ParsePattern(text, folder)})
		}
	}
	return lines
}

// Match is the line that leaves a path out, or empty. The rules must have entered the path's folder.
func (r Rules) Match(name string, isDir bool) string {
	located := r.locate(name)
	for _, line := range slices.Backward(r.Lines) {
		switch line.pattern.Match(located, isDir) {
		case gitignore.Exclude:
			return line.Text
		case gitignore.Include:
			return ""
		}
	}
	return ""
}

// Explain is the line that kept a path out of an unpacked upload, or empty. The path may have been a file or a folder.
func (r Rules) Explain(upload fs.FS, name string) string {
	folder := "."
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		r = r.Enter(upload, folder)
		folder = path.Join(folder, part)
		if line := r.Match(folder, true); line != "" {
			return line
		}
	}
	return ""
}

// Encode is the value of [Record].
func (r Rules) Encode() string {
	text, _ := json.Marshal(r) // it holds only strings
	return string(text)
}

// Decode reads the value of [Record]. Any other text has no rules.
func Decode(text string) Rules {
	var rules Rules
	if json.Unmarshal([]byte(text), &rules) != nil {
		return Rules{}
	}
	for i, line := range rules.Lines {
		rules.Lines[i].pattern = gitignore.ParsePattern(line.Text, line.Folder)
	}
	return rules
}
