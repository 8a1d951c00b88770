package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Reference is every command's help, as Markdown.
func Reference() string {
	var page strings.Builder
	var describe func(parent *cobra.Command)
	describe = func(parent *cobra.Command) {
		for _, command := range parent.Commands() {
			if command.IsAvailableCommand() && !command.HasSubCommands() {
				help := strings.TrimSpace(strings.Join([]string{command.UseLine(), command.LocalFlags().FlagUsages()}, "\n\n"))
				if command.Example != "" {
					help += "\n\n" + command.Example
				}
				name := strings.TrimPrefix(command.CommandPath(), "ringside ")
				fmt.Fprintf(&page, "\n## %s\n\n%s\n\n```text\n%s\n```\n", name, cmp.Or(command.Long, command.Short+"."), help)
			}
			describe(command)
		}
	}
	describe((&app{}).rootCommand())
	return page.String()
}
