package access

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
)

func TestALinkExpiresByTheDatabasesClock(t *testing.T) {
	s, err := store.Open(t.Context(), testdb.SQLite(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	a := New(s, slog.New(slog.DiscardHandler))
	made, err := a.CreateToken(t.Context(), spec.Identity{Name: "laptop", Role: spec.RoleAdmin})
	if err != nil {
		t.Fatal(err)
	}
	token, err := a.ByToken(t.Context(), made.Token)
	if err != nil {
		t.Fatal(err)
	}
	code, err := a.NewLink(t.Context(), token)
	if err != nil {
		t.Fatal(err)
	}

	s.Skip(LinkLife - time.Hour)
	if _, err := a.ByLink(t.Context(), code); err != nil {
		t.Errorf("an hour before its end the link gives %v", err)
	}
	s.Skip(time.Hour + time.Second)
	if _, err := a.ByLink(t.Context(), code); !errors.Is(err, ErrUnknown) {
		t.Errorf("after its end the link gives %v, want %v", err, ErrUnknown)
	}
}
