package access

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"ringside/store"
)

// ErrTooManyGuesses is the error for a caller that presents wrong tokens faster than they are answered.
var ErrTooManyGuesses = errors.New("too many wrong tokens have come from this address; try again in a few seconds")

// After freeGuesses wrong tokens, an address gets guessesPerSecond answers. One that would wait past longestGuess gets none.
const (
	freeGuesses      = 10
	guessesPerSecond = 5
	longestGuess     = 2 * time.Second
)

// guesses slows the addresses that present wrong tokens.
type guesses struct {
	log       *slog.Logger
	addresses *lru.Cache[netip.Prefix, *rate.Limiter]
	// proven has the valid tokens that each address has presented. They skip the limit, so a guesser cannot lock out others behind the same proxy.
	proven *lru.Cache[use, struct{}]
	floods rate.Sometimes
}

type use struct {
	hash   string
	caller netip.Prefix
}

func newGuesses(log *slog.Logger) *guesses {
	const remembered = 16384
	// These fail only for a size below 1.
	addresses, _ := lru.New[netip.Prefix, *rate.Limiter](remembered)
	proven, _ := lru.New[use, struct{}](remembered)
	return &guesses{log: log, addresses: addresses, proven: proven, floods: rate.Sometimes{Interval: time.Second}}
}

// ByTokenFrom is [Access.ByToken] for a caller at a network address. It logs a wrong token, and slows the address.
// A new right token waits its turn like a wrong one, or a guesser could tell them apart by the wait.
func (a *Access) ByTokenFrom(ctx context.Context, remoteAddr, secret string) (*store.Token, error) {
	token, err := a.ByToken(ctx, secret)
	wrong := errors.Is(err, ErrUnknown)
	if err != nil && !wrong {
		return nil, err
	}
	if !wrong {
		if _, proven := a.guesses.proven.Get(use{token.Hash, callerOf(remoteAddr)}); proven {
			return token, nil
		}
	}
	if err := a.guesses.wait(ctx, remoteAddr, wrong); err != nil {
		return nil, err
	}
	if wrong {
		return nil, ErrUnknown
	}
	a.guesses.proven.Add(use{token.Hash, callerOf(remoteAddr)}, struct{}{})
	return token, nil
}

func (g *guesses) wait(ctx context.Context, remoteAddr string, wrong bool) error {
	limiter := rate.NewLimiter(guessesPerSecond, freeGuesses)
	if known, found, _ := g.addresses.PeekOrAdd(callerOf(remoteAddr), limiter); found {
		limiter = known
	}
	if !wrong && limiter.Tokens() >= 1 {
		return nil
	}
	turn := limiter.Reserve()
	if turn.Delay() > longestGuess {
		turn.Cancel()
		g.floods.Do(func() { g.log.Warn("refusing a flood of wrong tokens", "from", remoteAddr) })
		return ErrTooManyGuesses
	}
	if wrong {
		g.log.Warn("refused a wrong token", "from", remoteAddr)
	}
	select { // a caller that hangs up has used its turn all the same
	case <-time.After(turn.Delay()):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// callerOf is an IPv4 address, or the IPv6 network that one machine may have to itself.
func callerOf(remoteAddr string) netip.Prefix {
	remote, _ := netip.ParseAddrPort(remoteAddr) // all addresses that are not IP addresses count as one caller
	address := remote.Addr().Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64))
	return prefix
}
