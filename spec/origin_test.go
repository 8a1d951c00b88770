package spec

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheDocsSayWhatEachCodePointsAt(t *testing.T) {
	docs, err := os.ReadFile("../docs/causes.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `([a-z`, -]+)` \\| (node|network|program|none) \\|").FindAllStringSubmatch(string(docs), -1)
	if len(rows) < 30 {
		t.Fatalf("only %d rows of codes were found", len(rows))
	}
	for _, row := range rows {
		for code := range strings.SplitSeq(row[1], "`, `") {
			cause := Cause{Code: code, PointsAt: "what a rank made up"}
			if got := cause.WithOrigin().PointsAt; string(got) != row[2] {
				t.Errorf("%s points at %s, and the docs say %s", code, got, row[2])
			}
		}
	}
}
