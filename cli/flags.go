package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ringside/spec"
)

// noValue stands for no value, in flags and in tables.
const noValue = "none"

// funcFlag is a flag whose value is handed to a function.
type funcFlag struct {
	set func(value string) error
}

func (funcFlag) String() string { return "" }

func (funcFlag) Type() string { return "string" }

func (f funcFlag) Set(value string) error { return f.set(value) }

// sizeFlag is a flag such as 64G.
type sizeFlag struct{ size *spec.Size }

func (f sizeFlag) String() string        { return f.size.String() }
func (f sizeFlag) Set(text string) error { return f.size.UnmarshalText([]byte(text)) }
func (sizeFlag) Type() string            { return "size" }

func anyChanged(cmd *cobra.Command, flags ...string) bool {
	return slices.ContainsFunc(flags, cmd.Flags().Changed)
}

func parsePriority(text string) (*int, error) {
	priority, err := strconv.Atoi(text)
	if err != nil {
		return nil, errors.New("it is not a whole number")
	}
	return &priority, nil
}

func parseDuration(text string) (*spec.Duration, error) {
	var duration spec.Duration
	if err := duration.UnmarshalText([]byte(text)); err != nil {
		return nil, fmt.Errorf("it %w", err)
	}
	return &duration, nil
}

func parseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, usageErrorf("--label %q is not K=V; write one such as --label rack=a", pair)
		}
		labels[key] = value
	}
	return labels, nil
}
