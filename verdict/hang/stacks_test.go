package hang

import (
	"strings"
	"testing"

	"ringside/wire"
)

func TestARankIsNamedOnlyWhenItsStackSinglesItOut(t *testing.T) {
	// A letter is a stack, and a capital one waits in a collective. z may be waiting for its GPU. -1 is nobody.
	for ranks, want := range map[string]int{
		"Ab": 1, "bA": 0, "ABc": 2, "aab": 2, "abaa": 1,
		"": -1, "a": -1, "aa": -1, "ab": -1, "AB": -1, "AAB": -1, "aaB": -1, "abc": -1, "AAbb": -1, "AAbc": -1, "aabb": -1,
		"Az": -1, "aaz": -1, "zza": 2,
	} {
		var stacks []wire.Stack
		for _, letter := range strings.Split(ranks, "") {
			stacks = append(stacks, wire.Stack{Digest: letter, Where: letter, Waiting: letter < "a", MayWait: letter == "z"})
		}
		got, evidence := OddStack(stacks)
		if evidence == "" {
			got = -1
		}
		if got != want {
			t.Errorf("of %q, %d is named (%s), want %d", ranks, got, evidence, want)
		}
	}
}
