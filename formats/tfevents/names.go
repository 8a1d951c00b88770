package tfevents

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxNames bounds the names that are remembered. It is more than a run may have series.
const maxNames = 100_000

// names gives each tag of each folder its series.
//
// A series is named by its tag. Where one run writes to several folders, the part of the
// path that tells them apart goes before it. A name never changes once it is given.
type names struct {
	labels   map[string][]string // by folder
	prefixes map[string]string   // by folder
	given    map[folderTag]string
	first    map[string]firstValue // by name
}

type folderTag struct{ folder, tag string }

// firstValue is where a series began.
type firstValue struct {
	file   *File
	folder string
	step   int64
}

// add notes a folder with one of the run's event files.
func (n *names) add(folder string) {
	if n.labels == nil {
		n.labels = map[string][]string{}
		n.prefixes = map[string]string{}
		n.given = map[folderTag]string{}
		n.first = map[string]firstValue{}
	}
	n.labels[folder] = labelOf(folder)
}

// of names the series of a file's value.
func (n *names) of(file *File, tag string, step int64) string {
	key := folderTag{file.folder, tag}
	if name, known := n.given[key]; known {
		return name
	}
	value := firstValue{file: file, folder: file.folder, step: step}
	if parent, member, is := n.groupOf(file.folder, tag); is {
		value.folder = parent
		tag += "/" + member
	}
	name := printable(prefixed(n.prefixOf(value.folder), tag))
	if len(n.given) >= maxNames {
		return name
	}
	name = n.claim(name, tag, value)
	n.given[key] = name
	return name
}

// groupOf recognises a folder of add_scalars, which writes all the members of a group under the group's tag.
// Below the writer's own folder, PyTorch puts each in TAG_MEMBER and tensorboardX in TAG/MEMBER.
func (n *names) groupOf(folder, tag string) (parent, member string, is bool) {
	for _, parent := range n.ancestors(folder) {
		below := strings.TrimPrefix(folder, parent+"/")
		for _, start := range []string{strings.ReplaceAll(tag, "/", "_") + "_", tag + "/"} {
			if member, found := strings.CutPrefix(below, start); found {
				return parent, member, true
			}
		}
	}
	return "", "", false
}

// ancestors lists the folders above one that have event files of their own, the nearest first.
func (n *names) ancestors(folder string) (list []string) {
	for parent := path.Dir(folder); parent != folder; parent = path.Dir(folder) {
		folder = parent
		if _, known := n.labels[folder]; known {
			list = append(list, folder)
		}
	}
	return list
}

// prefixOf is a folder's label, from the part at which it leaves the other folders' or names a split.
func (n *names) prefixOf(folder string) string {
	if prefix, known := n.prefixes[folder]; known {
		return prefix
	}
	label := n.labels[folder]
	from := len(label)
	if from > 0 && isSplit(label[from-1]) {
		from--
	}
	for _, ancestor := range n.ancestors(folder) {
		from = min(from, len(n.labels[ancestor]))
	}
	for other, otherLabel := range n.labels {
		// A folder below another writer's, such as one of add_scalars, is told apart by its own name.
		if common := commonParts(label, otherLabel); common < min(from, len(otherLabel)) && len(n.ancestors(other)) == 0 {
			from = common
		}
	}
	prefix := strings.Join(label[from:], "/")
	n.prefixes[folder] = prefix
	return prefix
}

// prefixed leaves a tag alone if its own path says what it is. Ultralytics, for one, writes val/box_loss and metrics/mAP50 to a folder named train.
func prefixed(prefix, tag string) string {
	switch {
	case prefix == "":
		return tag
	case isSplit(prefix) && statesSplit(tag):
		return tag
	case isTraining(prefix) && strings.Contains(tag, "/"):
		return tag
	}
	return prefix + "/" + tag
}

// claim returns name, unless another folder's curve has it. It then names the folder.
func (n *names) claim(name, tag string, value firstValue) string {
	first, taken := n.first[name]
	if taken && n.continues(first, value) {
		return name
	}
	if taken {
		parts := strings.Split(value.folder, "/")
		common := commonParts(parts, strings.Split(first.folder, "/"))
		name = n.unused(printable(path.Join(parts[min(common, len(parts)-1):]...) + "/" + tag))
	}
	n.first[name] = value
	return name
}

func (n *names) unused(base string) string {
	name := base
	for count := 2; n.first[name].file != nil; count++ {
		name = base + "~" + strconv.Itoa(count)
	}
	return name
}

// continues reports whether two folders have one curve: as different ranks see it, or before and after training was resumed.
func (n *names) continues(first, next firstValue) bool {
	sameLabel := slices.Equal(n.labels[first.folder], n.labels[next.folder])
	return sameLabel && (ofDifferentRanks(first.file, next.file) || next.step > first.step)
}

// runsBeside reports whether a file whose series starts at step was written side by side with the file that began
// that series, as by two ranks whose numbers are not known. A file that was made later restarts or resumes it.
func (n *names) runsBeside(file *File, name string, step int64) bool {
	first, known := n.first[name]
	if !known || first.file == file || ofDifferentRanks(first.file, file) {
		return false
	}
	return step <= first.step && file.created <= first.file.latest
}

func ofDifferentRanks(a, b *File) bool {
	return a.worldRank != nil && b.worldRank != nil && *a.worldRank != *b.worldRank
}

// printable replaces the characters that the name of a series may not have.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if r == ',' || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, name)
}
