// Package peers keeps a server's place among those on one database, and elects the one that leads.
package peers

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ringside/store"
)

const (
	// RenewEvery is how often a server says that it is alive.
	RenewEvery = time.Second
	// lease is how long that holds, by the database's clock.
	lease = 6 * time.Second
)

// Member is one server's part in the election.
type Member struct {
	ID    string
	Store *store.Store
	Log   *slog.Logger
	// Heard is when this server last heard from any worker.
	Heard func() store.Time
	// Forgotten is called when the others had given this server up, and with it its workers' connections.
	Forgotten func()
	// Lead does the leader's work until its context ends. Its writes must check [store.Tx.CheckLeader].
	Lead func(context.Context)

	leads atomic.Bool
}

// Leads reports whether this server led when it last asked.
func (m *Member) Leads() bool { return m.leads.Load() }

// Join ends what an earlier process of this server left, and reports whether it is the only one alive.
// alone skips the wait for others' leases, where the database can have no other server.
func (m *Member) Join(ctx context.Context, alone bool) (bool, error) {
	err := m.Store.Write(ctx, func(tx *store.Tx) error {
		servers, err := tx.Servers()
		live := 0
		for i := 0; i < len(servers) && err == nil; i++ {
			if s := servers[i]; alone || s.ID == m.ID || s.ExpiresAt < tx.Now {
				err = tx.DeleteServer(s.ID)
			} else {
				live++
			}
		}
		if alone = live == 0; err != nil {
			return err
		}
		return tx.SaveServer(store.Server{ID: m.ID, Leads: alone, ExpiresAt: tx.Now.Add(lease)})
	})
	m.leads.Store(alone)
	return alone, err
}

// Run renews the lease, and leads whenever that falls to this server, until ctx ends.
func (m *Member) Run(ctx context.Context) {
	var resign func()
	complained, steady := false, time.Now()
	for ticks := time.Tick(RenewEvery); ctx.Err() == nil; {
		if m.Leads() && resign == nil {
			resign = m.lead(ctx)
		} else if !m.Leads() && resign != nil {
			m.Log.Warn("another server leads now")
			resign()
			resign = nil
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
		// After an outage of the database every lease has expired, and the others need time to renew theirs.
		err := m.renew(ctx, time.Since(steady) > 2*RenewEvery)
		if err != nil && ctx.Err() == nil {
			if steady = time.Now(); !complained {
				m.Log.Error("cannot write to the database, and will keep trying", "error", err)
			}
		}
		complained = err != nil
	}
	if resign != nil {
		resign()
	}
	m.leave(context.WithoutCancel(ctx))
}

func (m *Member) lead(ctx context.Context) (resign func()) {
	m.Log.Info("this server leads")
	ctx, cancel := context.WithCancel(ctx)
	var leading sync.WaitGroup
	leading.Go(func() { m.Lead(ctx) })
	return func() {
		cancel()
		leading.Wait()
	}
}

func (m *Member) renew(ctx context.Context, judge bool) error {
	var known, leads bool
	err := m.Store.Write(ctx, func(tx *store.Tx) error {
		servers, err := tx.Servers()
		known, leads = slices.ContainsFunc(servers, func(s store.Server) bool { return s.ID == m.ID }), true
		for i := 0; i < len(servers) && err == nil; i++ {
			switch s := servers[i]; {
			case s.ID == m.ID:
			case judge && s.ExpiresAt < tx.Now:
				err = tx.DeleteServer(s.ID)
			case s.Leads:
				leads = false
			}
		}
		if err != nil {
			return err
		}
		return tx.SaveServer(store.Server{ID: m.ID, Leads: leads, HeardAt: m.Heard(), ExpiresAt: tx.Now.Add(lease)})
	})
	if err != nil {
		return err
	}
	if m.leads.Store(leads); !known {
		m.Forgotten()
	}
	return nil
}

// leave lets another server take over at once.
func (m *Member) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = m.Store.Write(ctx, func(tx *store.Tx) error { return tx.DeleteServer(m.ID) }) // failing that, the lease expires
}
