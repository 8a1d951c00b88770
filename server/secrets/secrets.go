// Package secrets keeps users' secrets encrypted, hides their values in specs, and hands them to workers.
package secrets

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Vault is the secrets of all users, under one key that the database does not hold.
type Vault struct {
	store  *store.Store
	aead   cipher.AEAD
	refKey [sha256.Size]byte // of the hash that names a submitter's environment
}

// New takes a key of any length, which should be random.
func New(s *store.Store, key string) (*Vault, error) {
	sum := sha256.Sum256([]byte(key))
	block, err := aes.NewCipher(sum[:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return &Vault{store: s, aead: aead, refKey: sha256.Sum256([]byte("submit_env\x00" + key))}, nil
}

// binding ties a sealed value to its row, so that it opens under no other user or name.
func binding(user, name string) []byte { return []byte(user + "\x00" + name) }

// Seal encrypts a value of a user's.
func (v *Vault) Seal(user, name string, value []byte) []byte {
	return v.aead.Seal(nil, nil, value, binding(user, name))
}

// Unseal fails for a value that was sealed under another key, user or name.
func (v *Vault) Unseal(user, name string, sealed []byte) ([]byte, error) {
	return v.aead.Open(nil, nil, sealed, binding(user, name))
}

// Set stores one of a user's secrets.
func (v *Vault) Set(ctx context.Context, user, name, value string) (spec.Secret, error) {
	switch {
	case !spec.ValidSecretName(name):
		return spec.Secret{}, spec.InvalidField("name", "%.100q is not a secret's name; use %s", name, spec.SecretNameRule)
	case strings.ContainsRune(value, 0):
		return spec.Secret{}, spec.InvalidField("value", "holds a NUL, which no variable can; encode it, as with base64")
	}
	secret := &store.Secret{UserName: user, Name: name, Sealed: v.Seal(user, name, []byte(value))}
	if err := v.store.Write(ctx, func(tx *store.Tx) error { return tx.SaveSecret(secret) }); err != nil {
		return spec.Secret{}, err
	}
	stored := spec.Secret{Name: name, UpdatedAt: secret.UpdatedAt.Time()}
	if isOrdinary(value) {
		stored.Warning = "The value of " + name + " could be an ordinary word or number, so it is masked only in runs that use it, and not in a name that you give a run."
	}
	return stored, nil
}

// open leaves out the secrets that were stored under another key.
func (v *Vault) open(ctx context.Context, user string) (map[string]string, error) {
	stored, err := store.Get(ctx, v.store, func(r store.Reader) ([]store.Secret, error) { return r.Secrets(user) })
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, secret := range stored {
		if value, err := v.Unseal(user, secret.Name, secret.Sealed); err == nil {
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
	var missing spec.Invalid
	for i, name := range doc.Spec.Secrets {
		if values[name] == "" {
			missing = append(missing, doc.Fault(fmt.Sprintf("secrets[%d]", i), "%s has no secret %s that this server's key opens; store it with `ringside secret set %[2]s`", user, name))
		}
	}
	if name := doc.Spec.ImageLogin; name != "" && values[name] == "" {
		missing = append(missing, doc.Fault("image_login", "%s has no secret of that name; store USER:PASSWORD with `ringside secret set NAME`, and give the name here", user))
	}
	if len(missing) > 0 {
		return missing
	}
	if len(values) == 0 {
		return nil
	}
	maskSpec(&doc.Spec, values)
	return doc.CheckSize() // a mask may be longer than its value
}

// ConcealUpdate masks the user's secrets in the tags and notes of an update.
func (v *Vault) ConcealUpdate(ctx context.Context, user string, update *spec.RunUpdate) error {
	values, err := v.open(ctx, user)
	if err != nil {
		return err
	}
	update.Rewrite(masking(values, nil))
	return nil
}

// Reveal gives an allocation its submitter's environment, and the secrets that its spec asks for or mentions. Its worker fails it if one is missing.
func (v *Vault) Reveal(ctx context.Context, allocation *wire.Allocation) (err error) {
	v.revealLaunches(allocation)
	allocation.SubmitEnv, err = v.SubmitEnv(ctx, allocation.User, allocation.Spec.SubmitEnv)
	if err != nil {
		return err
	}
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
