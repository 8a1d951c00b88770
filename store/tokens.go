package store

import (
	"fmt"

	"ringside/spec"
)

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

// Describe is the token as the API lists it.
func (t *Token) Describe() spec.TokenInfo {
	return spec.TokenInfo{Identity: t.Identity(), ID: FormatID(t.ID), BuiltIn: t.BuiltIn, CreatedAt: t.CreatedAt.Time()}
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
	err := tx.db.Create(t).Error
	tx.AboutToken(t)
	return err
}

// AboutToken names a token in the audited change, where its id would say nothing once it is revoked.
func (tx *Tx) AboutToken(t *Token) {
	tx.about(fmt.Sprintf("/tokens/%d (%s, %s)", t.ID, t.Name, t.Role))
	tx.Detail("user " + t.UserName)
}

// Tokens lists them all, oldest first.
func (r Reader) Tokens() ([]Token, error) { return all[Token](r.db.Order("id")) }

// RolesOf lists the roles of a user's tokens.
func (r Reader) RolesOf(user string) (roles []spec.Role, err error) {
	err = r.db.Model(&Token{}).Where("user_name = ?", user).Distinct().Pluck("role", &roles).Error
	return roles, err
}

// OwnsAnything reports whether a user has a run or a secret.
func (r Reader) OwnsAnything(user string) (bool, error) {
	hasRun, err := exists(r.db.Table("runs").Where("user_name = ?", user))
	if err != nil || hasRun {
		return hasRun, err
	}
	return exists(r.db.Table("secrets").Where("user_name = ?", user))
}

// TokenNumbered reads a token by its id.
func (r Reader) TokenNumbered(id int64) (*Token, error) {
	return one[Token](r.db.Where("id = ?", id), "token %d", id)
}

// DeleteToken deletes a token and its sessions.
func (tx *Tx) DeleteToken(id int64) error {
	tx.Wake(TokenTopic(id))
	return tx.db.Where("id = ?", id).Delete(&Token{}).Error
}

// AddSession stores a session.
func (tx *Tx) AddSession(s Session) error { return tx.db.Create(&s).Error }

// DeleteSession ends a session, if it exists.
func (tx *Tx) DeleteSession(hash string) error {
	sessions, err := all[Session](tx.db.Where("hash = ?", hash))
	if err != nil {
		return err
	}
	for _, session := range sessions {
		tx.Wake(TokenTopic(session.TokenID))
	}
	return tx.db.Where("hash = ?", hash).Delete(&Session{}).Error
}
