// Package secrets keeps users' secrets encrypted, hides their values in specs, and hands them to workers.
package secrets

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Vault is the secrets of all users, under one key that the database does not hold.
type Vault struct {
	store *store.Store
	aead  cipher.AEAD
}

// New takes a key of any length, which should be random.
func New(s *store.Store, key string) (*Vault, error) {
	sum := sha256.Sum256([]byte(key))
	block, err := aes.NewCipher(sum[:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Vault{s, aead}, err
}

// binding ties a sealed value to its row, so that it opens under no other user or name.
func binding(user, name string) []byte { return []byte(user + "\x00" + name) }

// Set stores one of a user's secrets.
func (v *Vault) Set(ctx context.Context, user, name, value string) (spec.Secret, error) {
	switch {
	case !spec.ValidSecretName(name):
		return spec.Secret{}, spec.InvalidField("name", "%.100q is not a secret's name; use %s", name, spec.SecretNameRule)
	case strings.ContainsRune(value, 0):
		return spec.Secret{}, spec.InvalidField("value", "holds a NUL, which no variable can; encode it, as with base64")
	}
	secret := &store.Secret{UserName: user, Name: name, Sealed: v.aead.Seal(nil, nil, []byte(value), binding(user, name))}
	err := v.store.Write(ctx, func(tx *store.Tx) error { return tx.SaveSecret(secret) })
	return spec.Secret{Name: name, UpdatedAt: secret.UpdatedAt.Time()}, err
}

// open leaves out the secrets that were stored under another key.
func (v *Vault) open(ctx context.Context, user string) (map[string]string, error) {
	stored, err := store.Get(ctx, v.store, func(r store.Reader) ([]store.Secret, error) { return r.Secrets(user) })
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, secret := range stored {
		if value, err := v.aead.Open(nil, nil, secret.Sealed, binding(user, secret.Name)); err == nil {
			values[secret.Name] = string(value)
		}
	}
	return values, nil
}

// Conceal puts a mask in the place of each of the user's secrets in a spec, and checks that those that it asks for exist.
func (v *Vault) Conceal(ctx context.Context, user string, doc *spec.Document) error {
	values, err := v.open(ctx, user)
	if err != nil {
		return err
	}
	for i, name := range doc.Spec.Secrets {
		if values[name] == "" {
			return doc.Errorf(fmt.Sprintf("secrets[%d]", i), "%s has no secret %s that this server's key opens; store it with `ringside secret set %[2]s`", user, name)
		}
	}
	if len(values) == 0 {
		return nil
	}
	// The longest value goes first, since a shorter one may be a part of it.
	longestFirst := func(a, b string) int { return cmp.Or(len(values[b])-len(values[a]), cmp.Compare(a, b)) }
	var pairs []string
	for _, name := range slices.SortedFunc(maps.Keys(values), longestFirst) {
		mask := spec.SecretMask(name)
		pairs = append(pairs, mask, mask) // a mask that is there already stays whole
		pairs = append(pairs, values[name], mask)
	}
	doc.Spec.Rewrite(strings.NewReplacer(pairs...).Replace)
	return doc.CheckSize() // a mask may be longer than its value
}

// Reveal gives an allocation the secrets that its spec asks for or mentions. Its worker fails it if one is missing.
func (v *Vault) Reveal(ctx context.Context, allocation *wire.Allocation) error {
	mentioned := allocation.Spec.MentionedSecrets()
	if len(allocation.Spec.Secrets)+len(mentioned) == 0 {
		return nil
	}
	values, err := v.open(ctx, allocation.User)
	if err != nil {
		return err
	}
	allocation.Secrets = map[string]string{}
	allocation.Masked = map[string]string{}
	for name, value := range values {
		if slices.Contains(allocation.Spec.Secrets, name) {
			allocation.Secrets[name] = value
		} else if slices.Contains(mentioned, name) {
			allocation.Masked[name] = value
		}
	}
	return nil
}
