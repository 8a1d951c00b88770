package spec

// Quota is the most slots that a user's runs may hold at once.
type Quota struct {
	User  string `json:"user"`
	Slots *int   `json:"slots" doc:"Null for no limit."`
	Used  int    `json:"used"`
}

// QuotaList has every user who has a quota or holds slots, by name.
type QuotaList struct {
	Quotas []Quota `json:"quotas"`
}

// QuotaLimit is the body that sets a quota.
type QuotaLimit struct {
	Slots int `json:"slots" minimum:"0" maximum:"100000000"`
}
