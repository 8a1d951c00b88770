package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"
)

// Other servers on one PostgreSQL hear of a commit by NOTIFY. It carries the
// writer's name and the topics, and only wakes readers: what changed is in the tables.
const (
	channel = "ringside"
	// maxPayload leaves room for one more topic under the limit of 8,000 bytes.
	maxPayload = 6900
	// listenCheck is how long the listening connection may be silent before it is tested.
	listenCheck = 5 * time.Second
)

func (s *Store) notify(db *gorm.DB, batch []*write) error {
	var topics []Topic
	for _, w := range batch {
		topics = append(topics, w.topics...)
	}
	slices.Sort(topics)
	var payload strings.Builder
	for i, topic := range topics {
		if i == 0 || topic != topics[i-1] {
			payload.WriteString("\n" + string(topic))
		}
		if payload.Len() > maxPayload || i == len(topics)-1 {
			if err := db.Exec("SELECT pg_notify(?, ?)", channel, s.name+payload.String()).Error; err != nil {
				return err
			}
			payload.Reset()
		}
	}
	return nil
}

// listen passes on other servers' wake-ups until ctx ends.
func (s *Store) listen(ctx context.Context, config *pgx.ConnConfig) {
	for ctx.Err() == nil {
		if conn, err := pgx.ConnectConfig(ctx, config); err == nil {
			s.receive(ctx, conn)
			s.engine.outage.note()
			_ = conn.Close(ctx) // it is broken, or we are leaving
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

// receive passes on wake-ups until the connection breaks.
func (s *Store) receive(ctx context.Context, conn *pgx.Conn) {
	bounded := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, listenCheck)
		defer cancel()
		return call(ctx)
	}
	subscribe := func(ctx context.Context) error {
		_, err := conn.Exec(ctx, "LISTEN "+channel)
		return err
	}
	if err := bounded(subscribe); err != nil {
		return
	}
	s.watchers.wakeAll() // commits may have been missed while there was no connection

	receiveOne := func(ctx context.Context) error { return s.receiveOne(ctx, conn) }
	for {
		if err := bounded(receiveOne); err == nil {
			continue
		}
		// The wait timed out or failed. A ping tells which.
		if err := bounded(conn.Ping); err != nil {
			return
		}
	}
}

func (s *Store) receiveOne(ctx context.Context, conn *pgx.Conn) error {
	note, err := conn.WaitForNotification(ctx)
	if err != nil {
		return err
	}
	if strings.HasPrefix(note.Payload, s.name) { // this server has woken its own watchers already
		return nil
	}
	for topic := range strings.SplitSeq(note.Payload, "\n") {
		s.watchers.wake([]Topic{Topic(topic)})
	}
	return nil
}
