package store

import (
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
)

func TestOnSQLiteControlGoesBeforeOutputThatCameFirst(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := openAt(t, filepath.Join(t.TempDir(), "ringside.db"))
		for range 10 { // A writer that chose at random would pass once in a thousand times.
			var order []string
			note := func(path string) func(*Tx) error {
				return func(*Tx) error {
					order = append(order, path)
					return nil
				}
			}
			release := make(chan struct{})
			for _, start := range []func() error{
				func() error {
					return s.WriteOutput(t.Context(), 0, func(*Tx) error {
						<-release
						return nil
					})
				},
				func() error { return s.WriteOutput(t.Context(), 0, note("output")) },
				func() error { return s.Write(t.Context(), note("control")) },
			} {
				go func() { _ = start() }()
				synctest.Wait()
			}
			close(release)
			synctest.Wait()
			if want := []string{"control", "output"}; !slices.Equal(order, want) {
				t.Fatalf("the order is %v, want %v", order, want)
			}
		}
	})
}
