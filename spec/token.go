package spec

// Role is what a token may do.
type Role string

// The roles.
const (
	RoleAdmin  Role = "admin"  // everything
	RoleMember Role = "member" // reads everything, submits runs and changes its own
	RoleViewer Role = "viewer" // reads everything
	RoleWorker Role = "worker" // joins as a node
)

// Identity is who a token speaks for.
type Identity struct {
	Name string `json:"name" minLength:"1" maxLength:"100" pattern:"^[^\\x00-\\x1f]+$" patternDescription:"printable text" doc:"The token's name."`
	Role Role   `json:"role" enum:"admin,member,viewer,worker"`
	User string `json:"user,omitempty" maxLength:"100" pattern:"^[^\\x00-\\x1f]*$" patternDescription:"printable text" doc:"Who owns its runs. Default: the name."`
}

// Token is a new token. The server keeps only its hash, so it is shown once.
type Token struct {
	Identity
	Token string `json:"token"`
}
