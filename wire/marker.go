package wire

// Marker is a file that a user has just made in the folder from which they submit. A node that sees it shares that folder.
type Marker struct {
	Path string `json:"path"`
	User string `json:"user"`
}
