package keep

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"time"
)

// longestGap is how long a checkpoint's folder may go without a new file and still be taken for incomplete.
const longestGap = 2 * time.Minute

var numberedFolder = regexp.MustCompile(`(?i)(ckpt|checkpoint|step|iter|iteration|epoch)s?[-_=.]?\d+[^/]*$`)

// checkpointFolder counts the files beneath a folder such as checkpoint-500.
type checkpointFolder struct {
	files    int
	modified int64 // the latest of their times
}

// lacksFiles reports whether a checkpoint's folder is new, and has fewer files than the one before it. A script
// may pause for long between two files, as when it gathers its optimizer's state. The files need not all still exist.
func lacksFiles(now time.Time, files map[fileKey]Stamp) bool {
	for _, series := range checkpointFolders(files) {
		if len(series) < 2 {
			continue
		}
		slices.SortFunc(series, func(a, b *checkpointFolder) int { return cmp.Or(cmp.Compare(b.modified, a.modified), b.files-a.files) })
		latest, previous := series[0], series[1]
		if latest.files < previous.files && now.Sub(time.Unix(0, latest.modified)) < longestGap {
			return true
		}
	}
	return false
}

// checkpointFolders groups the numbered folders by their kind.
func checkpointFolders(files map[fileKey]Stamp) map[fileKey][]*checkpointFolder {
	folders := map[fileKey]*checkpointFolder{}
	for file, stamp := range files {
		for dir := path.Dir(file.name); dir != "."; dir = path.Dir(dir) {
			key := fileKey{file.folder, dir}
			folder := cmp.Or(folders[key], &checkpointFolder{})
			folder.files++
			folder.modified = max(folder.modified, stamp.Modified)
			folders[key] = folder
		}
	}
	byKind := map[fileKey][]*checkpointFolder{}
	for key, folder := range folders {
		if numberedFolder.MatchString(key.name) {
			byKind[key.kind()] = append(byKind[key.kind()], folder)
		}
	}
	return byKind
}
