package cputime

import (
	"crypto/sha256"
	"testing"
	"time"
)

func TestWaitingIsNotCounted(t *testing.T) {
	const pause = 200 * time.Millisecond
	if got := Of(func() { time.Sleep(pause) }); got >= pause {
		t.Errorf("a sleep of %v was counted as %v", pause, got)
	}
}

func TestWorkIsCounted(t *testing.T) {
	if got := Of(func() { sha256.Sum256(make([]byte, 64<<20)) }); got <= 0 {
		t.Errorf("hashing was counted as %v", got)
	}
}
