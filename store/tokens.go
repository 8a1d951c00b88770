package store

import "ringside/spec"

// Token is a credential, known only by its hash.
type Token struct {
	ID        int64
	Hash      string
	Name      string
	Role      spec.Role
	UserName  string
	BuiltIn   bool // the server's own admin or worker token
	CreatedAt Time `gorm:"autoCreateTime:false"`
}

// Identity is who the token speaks for.
func (t *Token) Identity() spec.Identity {
	return spec.Identity{Name: t.Name, Role: t.Role, User: t.UserName}
}

// Session stands for a token until it expires.
type Session struct {
	Hash      string `gorm:"primaryKey"`
	TokenID   int64
	Link      bool // a code in a sign-in link, and not a cookie
	ExpiresAt Time
}

// Token finds a token by its hash.
func (r Reader) Token(hash string) (*Token, error) {
	return one[Token](r.db.Where("hash = ?", hash), "the token")
}

// SessionToken finds the token behind a session that is still valid.
func (r Reader) SessionToken(hash string, link bool, now Time) (*Token, error) {
	return one[Token](r.db.Where("id = (SELECT token_id FROM sessions WHERE hash = ? AND link = ? AND expires_at > ?)", hash, link, now), "the session")
}

// AddToken stores a token, and sets its ID.
func (tx *Tx) AddToken(t *Token) error {
	t.CreatedAt = tx.Now
	return tx.db.Create(t).Error
}

// DeleteBuiltInTokens deletes the server's own tokens, and their sessions, but
// for those with the given hashes.
func (tx *Tx) DeleteBuiltInTokens(except []string) error {
	return tx.db.Where("built_in AND hash NOT IN ?", except).Delete(&Token{}).Error
}

// AddSession stores a session.
func (tx *Tx) AddSession(s Session) error { return tx.db.Create(&s).Error }

// DeleteSession ends a session, if it exists.
func (tx *Tx) DeleteSession(hash string) error {
	return tx.db.Where("hash = ?", hash).Delete(&Session{}).Error
}
