package spec

import "time"

// Change is one entry of the audit record.
type Change struct {
	At     time.Time `json:"at"`
	User   string    `json:"user"`
	Token  string    `json:"token" doc:"The name of the token that made it."`
	Action string    `json:"action" doc:"The route's operation id, such as cancelRun."`
	Target string    `json:"target" doc:"The path of what was changed."`
	Detail string    `json:"detail,omitempty" doc:"What its action and target do not say, such as a quota's numbers or why a backup failed."`
}

// ChangeList is one page of the audit record, newest first.
type ChangeList struct {
	Changes []Change `json:"changes"`
	Next    string   `json:"next" doc:"The cursor parameter of the next page; empty on the last."`
}
