package attempt

import (
	"maps"
	"strings"

	"ringside/spec"
	"ringside/wire"
)

func secretsOf(want *wire.Allocation) map[string]string {
	values := map[string]string{}
	maps.Copy(values, want.Secrets)
	maps.Copy(values, want.Masked)
	return values
}

// unmasked returns a copy of the allocation in which each secret's mask is replaced by its value.
func unmasked(want *wire.Allocation) *wire.Allocation {
	var pairs []string
	for name, value := range secretsOf(want) {
		pairs = append(pairs, spec.SecretMask(name), value)
	}
	plain := *want
	plain.Spec.Rewrite(strings.NewReplacer(pairs...).Replace)
	return &plain
}

// maxSecretGrowth bounds what secrets' values add to a spec that mentions them.
const maxSecretGrowth = 512 << 10

// secretGrowth is how many bytes [unmasked] would add.
func secretGrowth(want *wire.Allocation) (growth int) {
	secrets := secretsOf(want)
	copied := want.Spec
	copied.Rewrite(func(text string) string {
		for name, value := range secrets {
			growth += strings.Count(text, spec.SecretMask(name)) * len(value)
		}
		return text
	})
	return growth
}
