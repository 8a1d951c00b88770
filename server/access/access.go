// Package access knows who is calling: tokens, and the sessions and sign-in
// links that stand for them in a browser. Only hashes of secrets are stored.
package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"ringside/spec"
	"ringside/store"
)

// ErrUnknown is the error for a secret that is wrong, or has expired.
var ErrUnknown = errors.New("the token or session is not valid")

// MinTokenLength is the least length of a token that an operator chooses.
const MinTokenLength = 16

// How long a browser stays signed in, and how long a sign-in link works.
const (
	SessionLife = 30 * 24 * time.Hour
	LinkLife    = 12 * time.Hour
)

// expiryCheckEvery is how often a socket's session is read again, since no write announces that it has expired.
const expiryCheckEvery = time.Minute

// Access checks and makes credentials.
type Access struct {
	store   *store.Store
	guesses *guesses
}

// New returns an Access over the store.
func New(s *store.Store, log *slog.Logger) *Access {
	return &Access{store: s, guesses: newGuesses(log)}
}

// NewSecret draws a token of 130 random bits.
func NewSecret() string { return "rs_" + rand.Text() }

// hash is fast and unsalted, which is safe for random secrets and lets them be looked up.
func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// SetBuiltInTokens makes these the server's own tokens. A server that is alone revokes
// the earlier ones. With other servers it keeps them, since those servers may still use them.
func (a *Access) SetBuiltInTokens(ctx context.Context, admin, worker string, alone bool) error {
	if admin == worker {
		return errors.New("the admin token and the worker token are the same; give each its own")
	}
	return a.store.Write(ctx, func(tx *store.Tx) error {
		for role, secret := range map[spec.Role]string{spec.RoleAdmin: admin, spec.RoleWorker: worker} {
			token, err := tx.Token(hash(secret))
			if errors.Is(err, store.ErrNotFound) {
				token = &store.Token{Hash: hash(secret), Name: string(role), Role: role, UserName: string(role), BuiltIn: true}
				err = tx.AddToken(token)
			}
			if err != nil {
				return err
			}
			if token.Role != role {
				return fmt.Errorf("the %s token is already in use with the role %s; choose another", role, token.Role)
			}
		}
		if !alone {
			return nil
		}
		return revokeBuiltInTokens(tx, hash(admin), hash(worker))
	})
}

func revokeBuiltInTokens(tx *store.Tx, exceptHashes ...string) error {
	tokens, err := tx.Tokens()
	if err != nil {
		return err
	}
	for _, token := range tokens {
		if !token.BuiltIn || slices.Contains(exceptHashes, token.Hash) {
			continue
		}
		if err := tx.DeleteToken(token.ID); err != nil {
			return err
		}
	}
	return nil
}

// CreateToken makes a token for an identity.
func (a *Access) CreateToken(ctx context.Context, who spec.Identity) (spec.Token, error) {
	who, err := cleanIdentity(who)
	if err != nil {
		return spec.Token{}, err
	}
	secret := NewSecret()
	token := &store.Token{Hash: hash(secret), Name: who.Name, Role: who.Role, UserName: cmp.Or(who.User, who.Name)}
	var warning string
	err = a.store.Write(ctx, func(tx *store.Tx) (err error) {
		warning, err = sharedUserWarning(tx.Reader, token, who.User != "")
		if err != nil {
			return err
		}
		return tx.AddToken(token)
	})
	return spec.Token{TokenInfo: token.Describe(), Token: secret, Warning: warning}, err
}

// Revoke ends a token that is not a server's own. A user's webhook goes with the last token that could change it.
func (a *Access) Revoke(ctx context.Context, id int64) error {
	return a.store.Write(ctx, func(tx *store.Tx) error {
		token, err := tx.TokenNumbered(id)
		if err != nil {
			return err
		}
		if token.BuiltIn {
			return fmt.Errorf("that is a server's own token; change its file or variable, and restart the server: %w", store.ErrConflict)
		}
		tx.AboutToken(token)
		if err := tx.DeleteToken(id); err != nil {
			return err
		}
		return deleteOrphanedWebhook(tx, token.UserName)
	})
}

func deleteOrphanedWebhook(tx *store.Tx, user string) error {
	tokens, err := tx.Tokens()
	if err != nil {
		return err
	}
	if hasMemberOrAdmin(tokens, user) {
		return nil
	}
	if err := tx.DeleteWebhook(user); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

// WhileValid returns a context that ends when a token is revoked, or when the session ends whose cookie stood for it.
// cookie is empty for a caller that presented the token itself. Call stop when done.
func (a *Access) WhileValid(ctx context.Context, token *store.Token, cookie string) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	changed, unwatch := a.store.Watch(store.TokenTopic(token.ID))
	var watching sync.WaitGroup
	watching.Go(func() {
		defer cancel()
		for ctx.Err() == nil {
			var again <-chan time.Time
			if cookie != "" {
				again = time.After(expiryCheckEvery)
			}
			err := a.recheck(ctx, token, cookie)
			if errors.Is(err, ErrUnknown) {
				return
			}
			if err != nil {
				again = time.After(time.Second)
			}
			select {
			case <-changed:
			case <-again:
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		cancel()
		watching.Wait()
		unwatch()
	}
}

func (a *Access) recheck(ctx context.Context, token *store.Token, cookie string) error {
	if cookie != "" {
		_, err := a.BySession(ctx, cookie)
		return err
	}
	_, err := a.find(ctx, func(r store.Reader) (*store.Token, error) { return r.TokenNumbered(token.ID) })
	return err
}

// ByToken finds the token that a caller presented.
func (a *Access) ByToken(ctx context.Context, secret string) (*store.Token, error) {
	return a.find(ctx, func(r store.Reader) (*store.Token, error) { return r.Token(hash(secret)) })
}

// BySession finds the token behind a browser's cookie.
func (a *Access) BySession(ctx context.Context, cookie string) (*store.Token, error) {
	return a.bySession(ctx, cookie, false)
}

// ByLink finds the token behind a sign-in link's code.
func (a *Access) ByLink(ctx context.Context, code string) (*store.Token, error) {
	return a.bySession(ctx, code, true)
}

func (a *Access) bySession(ctx context.Context, secret string, link bool) (*store.Token, error) {
	return a.find(ctx, func(r store.Reader) (*store.Token, error) {
		return r.SessionToken(hash(secret), link, a.store.Now())
	})
}

func (a *Access) find(ctx context.Context, read func(store.Reader) (*store.Token, error)) (*store.Token, error) {
	token, err := store.Get(ctx, a.store, read)
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrUnknown
	}
	return token, err
}

// NewSession returns a cookie's value that stands for the token.
func (a *Access) NewSession(ctx context.Context, token *store.Token) (string, error) {
	return a.newSession(ctx, token, false, SessionLife)
}

// NewLink returns the code of a link that signs a browser in as the token. The
// code is no token itself, so a browser's history never holds a lasting secret.
func (a *Access) NewLink(ctx context.Context, token *store.Token) (string, error) {
	return a.newSession(ctx, token, true, LinkLife)
}

func (a *Access) newSession(ctx context.Context, token *store.Token, link bool, life time.Duration) (string, error) {
	secret := rand.Text()
	return secret, a.store.Write(ctx, func(tx *store.Tx) error {
		return tx.AddSession(store.Session{Hash: hash(secret), TokenID: token.ID, Link: link, ExpiresAt: tx.Now.Add(life)})
	})
}

// EndSession revokes a cookie or a link, and closes the cookie's sockets.
func (a *Access) EndSession(ctx context.Context, secret string) error {
	return a.store.Write(ctx, func(tx *store.Tx) error { return tx.DeleteSession(hash(secret)) })
}

// MayChange reports whether a token may cancel a run or add to it.
func MayChange(token *store.Token, run *store.Run) bool {
	return token.Role == spec.RoleAdmin || (token.Role == spec.RoleMember && token.UserName == run.UserName)
}
