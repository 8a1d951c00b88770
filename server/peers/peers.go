// Package peers keeps a server's place among those on one database, and elects the one that leads.
package peers

import (
	"context"
	"log/slog"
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
	// Contact is how the others reach this server, as [store.Server] has it.
	Contact func() (address, certificate string)
	// Forgotten is called when the others had given this server up, and with it its workers' connections.
	Forgotten func()
	// Lead does the leader's work until its context ends. Its writes must check [store.Tx.CheckLeader].
	Lead func(context.Context)

	leads atomic.Bool
}

// Leads reports whether this server led when it last asked.
func (m *Member) Leads() bool { return m.leads.Load() }

// Join ends what an earlier process of this server left, and reports whether it is the only one alive.
// exclusive says that the database can have no other server, so no lease is waited for.
func (m *Member) Join(ctx context.Context, exclusive bool) (alone bool, err error) {
	address, certificate := m.Contact()
	err = m.Store.Write(ctx, func(tx *store.Tx) error {
		servers, err := tx.Servers()
		if err != nil {
			return err
		}
		alone = true
		for _, s := range servers {
			gone := exclusive || s.ID == m.ID || s.ExpiresAt < tx.Now
			if !gone {
				alone = false
				continue
			}
			if err := tx.DeleteServer(s.ID); err != nil {
				return err
			}
		}
		return tx.SaveServer(store.Server{ID: m.ID, Leads: alone, ExpiresAt: tx.Now.Add(lease), Address: address, Certificate: certificate})
	})
	if err != nil {
		return false, err
	}
	m.leads.Store(alone)
	return alone, nil
}

// Run renews the lease, and leads whenever that falls to this server, until ctx ends.
func (m *Member) Run(ctx context.Context) {
	var resign func()
	complained := false
	healthySince := time.Now()
	ticks := time.Tick(RenewEvery)
	for ctx.Err() == nil {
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
		dropExpired := time.Since(healthySince) > 2*RenewEvery
		err := m.renew(ctx, dropExpired)
		if err != nil && ctx.Err() == nil {
			healthySince = time.Now()
			if !complained {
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

// renew extends this server's lease, and takes the lead if no other server has it.
func (m *Member) renew(ctx context.Context, dropExpired bool) error {
	known := false
	leads := true
	address, certificate := m.Contact()
	err := m.Store.Write(ctx, func(tx *store.Tx) error {
		servers, err := tx.Servers()
		if err != nil {
			return err
		}
		for _, s := range servers {
			switch {
			case s.ID == m.ID:
				known = true
			case dropExpired && s.ExpiresAt < tx.Now:
				if err := tx.DeleteServer(s.ID); err != nil {
					return err
				}
			case s.Leads:
				leads = false
			}
		}
		return tx.SaveServer(store.Server{ID: m.ID, Leads: leads, HeardAt: m.Heard(), ExpiresAt: tx.Now.Add(lease), Address: address, Certificate: certificate})
	})
	if err != nil {
		return err
	}
	m.leads.Store(leads)
	if !known {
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
