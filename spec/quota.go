package spec

// Quota is the most slots, cores and memory that a user's runs may hold at once.
type Quota struct {
	User       string `json:"user"`
	Warning    string `json:"warning,omitempty" doc:"Set if the quota applies to nobody."`
	Slots      *int   `json:"slots" doc:"Null for no limit."`
	Used       int    `json:"used"`
	CPUs       *int   `json:"cpus,omitempty" doc:"Absent for no limit."`
	UsedCPUs   int    `json:"used_cpus,omitempty" doc:"The cores that the user's runs state."`
	Memory     *int64 `json:"memory,omitempty" doc:"In bytes. Absent for no limit."`
	UsedMemory int64  `json:"used_memory,omitempty" doc:"The bytes that the user's runs state."`
}

// QuotaList has every user who has a quota or holds slots, by name.
type QuotaList struct {
	Quotas []Quota `json:"quotas"`
}

// QuotaLimit is a body that sets only the slots of a quota.
type QuotaLimit struct {
	Slots int `json:"slots" minimum:"0" maximum:"100000000"`
}

// QuotaChange is the body that sets a quota. A limit that it does not name stays as it is.
type QuotaChange struct {
	Slots  *int     `json:"slots,omitempty" minimum:"0" maximum:"100000000"`
	CPUs   *int     `json:"cpus,omitempty" minimum:"0" maximum:"100000000"`
	Memory *Memory  `json:"memory,omitempty"`
	Lift   []string `json:"lift,omitempty" enum:"slots,cpus,memory" doc:"The limits to remove."`
}
