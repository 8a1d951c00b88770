package spec

// Artifact is a file that a run left.
type Artifact struct {
	Name       string `json:"name"`
	Size       int64  `json:"size"`
	Ref        string `json:"ref" doc:"Its blob, valid wherever a spec takes a path."`
	Node       string `json:"node"`
	Attempt    int    `json:"attempt"`
	Executable bool   `json:"executable,omitempty" doc:"Set for a program that was kept from the work folder."`
	Link       bool   `json:"link,omitempty" doc:"Set for a symbolic link that was kept from the work folder. Its content is the link's target."`
}

// HeldFiles is what a run has left on one node, because it could not be uploaded.
type HeldFiles struct {
	Node   string `json:"node"`
	Path   string `json:"path" doc:"The folder on the node. It goes when the run is deleted."`
	Files  int    `json:"files"`
	Bytes  int64  `json:"bytes"`
	Reason string `json:"reason" doc:"Why one of them was not uploaded."`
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
