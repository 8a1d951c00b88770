package store

import (
	"time"

	"ringside/wire"
)

// MarkerTopic is woken when a node says whether it sees a marker.
const MarkerTopic Topic = "markers"

// markerLife is how long a question outlasts a server that asked it and was killed.
const markerLife = time.Minute

// Marker asks a node whether it sees a file that a submitter has just made.
type Marker struct {
	Node      string `gorm:"primaryKey"`
	Path      string `gorm:"primaryKey"`
	UserName  string
	Seen      *bool // nil until the node has answered
	ExpiresAt Time
}

// AskForMarker asks some nodes whether a user's account sees a file.
func (tx *Tx) AskForMarker(nodes []string, user, path string) error {
	var markers []Marker
	for _, node := range nodes {
		markers = append(markers, Marker{Node: node, Path: path, UserName: user, ExpiresAt: tx.Now.Add(markerLife)})
		tx.Wake(AssignmentTopic(node))
	}
	return tx.insertIfAbsent(&markers)
}

// UnansweredMarkers lists some of the files that a node has yet to look for.
func (r Reader) UnansweredMarkers(node string) (markers []wire.Marker, err error) {
	var marker wire.Marker
	query := r.db.Raw("SELECT path, user_name FROM markers WHERE node = ? AND seen IS NULL ORDER BY expires_at LIMIT ?", node, batchRows)
	err = each(query, []any{&marker.Path, &marker.User}, func() error {
		markers = append(markers, marker)
		return nil
	})
	return markers, err
}

// AnswerMarkers records which files a node sees.
func (tx *Tx) AnswerMarkers(node string, seen map[string]bool) error {
	tx.Wake(MarkerTopic)
	for path, answer := range seen {
		if err := tx.db.Exec("UPDATE markers SET seen = ? WHERE node = ? AND path = ?", answer, node, path).Error; err != nil {
			return err
		}
	}
	return nil
}

// Markers lists the questions about a file, by node.
func (r Reader) Markers(path string) ([]Marker, error) {
	return all[Marker](r.db.Where("path = ?", path).Order("node"))
}

// DeleteMarkers withdraws the questions about a file.
func (tx *Tx) DeleteMarkers(path string) error {
	return tx.db.Where("path = ?", path).Delete(&Marker{}).Error
}
