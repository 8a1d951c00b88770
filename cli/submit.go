package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"ringside/client"
)

func (a *app) submitCommand() *cobra.Command {
	var s submission
	return a.submitting(&cobra.Command{
		Use:   "submit FILE",
		Short: "Submit a spec or a suite, and follow its runs",
		Long: "Submit a spec in YAML or JSON, or - for standard input, and follow its run.\n\n" +
			"Several YAML documents are a suite: they run in order, and all must succeed.\n" +
			"Files that it names by a relative path are uploaded. Ctrl-C cancels the run.",
		Example: "  ringside submit examples/train.yaml --set train.steps=500",
		Args:    takes("a spec file"),
	}, &s, func(cmd *cobra.Command, c *client.Client, args []string) error {
		docs, err := readSuite(args[0], s.overrides...)
		if err != nil {
			return err
		}
		for _, doc := range docs {
			if err := c.UploadInputs(cmd.Context(), doc, filepath.Dir(args[0])); err != nil {
				return invalidIn(args[0], err)
			}
		}
		return a.start(cmd.Context(), c, &s, specsOf(docs)...)
	})
}
