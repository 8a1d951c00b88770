package e2e

import (
	"strings"
	"testing"

	"ringside/internal/testcluster"
)

func TestTheCommandLinePrintsWarningsAndTheAuditsDetails(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: -1}, func(t *testing.T, c *testcluster.Cluster) {
		set := c.Command("secret", "set", "STAGE")
		set.Stdin = strings.NewReader("test\n")
		wantText(t, string(testcluster.Must(set.CombinedOutput())(t)), "masked only in runs that use it")
		wantExit(t, c.Run("token", "create", "admin", "--role", "member"), 0, "who is an admin")
		wantExit(t, c.Run("quota", "set", "adda ", "4"), 0, `"adda", so this quota applies to nobody yet`)
		c.MustRun("backup", "saved.db")
		wantText(t, c.MustRun("audit", "--limit", "6000"), "/backup", "4 slots; was unlimited", "(admin, member)")
	})
}
