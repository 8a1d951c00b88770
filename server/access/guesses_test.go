package access

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"golang.org/x/time/rate"

	"ringside/internal/testenv/testdb"
	"ringside/store"
)

func TestAGuesserCannotTellATokenThatAnotherAddressUses(t *testing.T) {
	s, err := store.Open(t.Context(), testdb.SQLite(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	a, admin := New(s, slog.New(slog.DiscardHandler)), strings.Repeat("a", 16)
	if err := a.SetBuiltInTokens(t.Context(), admin, strings.Repeat("w", 16), true); err != nil {
		t.Fatal(err)
	}
	const user, guesser = "192.0.2.1:1000", "192.0.2.2:1000"
	if _, err := a.ByTokenFrom(t.Context(), user, admin); err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{user, guesser} {
		a.guesses.addresses.Add(callerOf(address), rate.NewLimiter(0, 0)) // it has no guesses left
	}
	if _, err := a.ByTokenFrom(t.Context(), user, admin); err != nil {
		t.Errorf("the token's own address got %v", err)
	}
	if _, err := a.ByTokenFrom(t.Context(), guesser, admin); !errors.Is(err, ErrTooManyGuesses) {
		t.Errorf("a right guess got %v, want the answer that wrong ones get", err)
	}
}
