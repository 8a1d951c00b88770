package secrets

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"ringside/spec"
	"ringside/store"
)

// SealSubmitEnv gives a document a submitter's environment, which is then stored with its runs.
// Its reference is a keyed hash, so a request that is repeated gives the same spec, and nobody can test a guess against it.
func (v *Vault) SealSubmitEnv(user string, doc *spec.Document, variables map[string]string) error {
	if len(variables) == 0 {
		return nil
	}
	if err := spec.CheckSubmitEnv(variables); err != nil {
		return err
	}
	plain, err := json.Marshal(variables)
	if err != nil {
		return err
	}
	sum := hmac.New(sha256.New, v.refKey[:])
	sum.Write(binding(user, string(plain)))
	const refBytes = 16
	doc.Spec.SubmitEnv = hex.EncodeToString(sum.Sum(nil)[:refBytes])
	doc.SealedEnv = v.Seal(user, sealedAs(doc.Spec.SubmitEnv), plain)
	return nil
}

// sealedAs is the name that an environment is sealed under. No secret can have such a name.
func sealedAs(ref string) string { return "submit_env:" + ref }

// SubmitEnv opens one of a user's environments. It is nil if ref is empty, or if it is gone or was stored under another key.
func (v *Vault) SubmitEnv(ctx context.Context, user, ref string) (variables map[string]string, err error) {
	if ref == "" {
		return nil, nil
	}
	stored, err := store.Get(ctx, v.store, func(r store.Reader) (*store.SubmitEnv, error) { return r.SubmitEnv(user, ref) })
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if plain, sealErr := v.Unseal(user, sealedAs(ref), stored.Sealed); sealErr == nil {
		err = json.Unmarshal(plain, &variables)
	}
	return variables, err
}
