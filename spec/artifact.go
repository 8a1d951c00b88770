package spec

// Artifact is a file that a run left.
type Artifact struct {
	Name    string `json:"name"`
	Size    int64  `json:"size"`
	Ref     string `json:"ref" doc:"Its blob, valid wherever a spec takes a path."`
	Node    string `json:"node"`
	Attempt int    `json:"attempt"`
}

// ArtifactList is one page of a run's artifacts, by name.
type ArtifactList struct {
	Artifacts []Artifact `json:"artifacts"`
	Next      string     `json:"next" doc:"The cursor parameter of the next page; empty on the last."`
}

// Blob is uploaded content.
type Blob struct {
	Ref  string `json:"ref"`
	Size int64  `json:"size"`
}
