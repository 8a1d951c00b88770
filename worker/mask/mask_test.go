package mask

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSecretsAreMaskedWhereverOutputIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.StringMatching(`[ab\n]{0,6}`)).Draw(t, "pieces")
		m := New(map[string]string{"SHORT": "abab", "LONG": "abab\na"})
		var got []byte
		for _, piece := range pieces {
			got = append(got, m.Mask([]byte(piece), false)...)
		}
		want := strings.NewReplacer("abab\na", "[secret:LONG]", "abab", "[secret:SHORT]").Replace(strings.Join(pieces, ""))
		got = append(got, m.Mask(nil, true)...)
		if string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
