package spec

import "time"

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

// TokenInfo is a token without its value.
type TokenInfo struct {
	Identity
	ID        string    `json:"id"`
	BuiltIn   bool      `json:"built_in,omitempty" doc:"Whether it is a server's own, which is changed there."`
	CreatedAt time.Time `json:"created_at"`
}

// TokenList is all tokens, oldest first.
type TokenList struct {
	Tokens []TokenInfo `json:"tokens"`
}

// Token is a new token. The server keeps only its hash, so it is shown once.
type Token struct {
	TokenInfo
	Token   string `json:"token"`
	Warning string `json:"warning,omitempty" doc:"Set if the token acts as a user who exists already."`
}
