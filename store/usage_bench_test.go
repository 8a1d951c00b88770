package store

import (
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// BenchmarkUsage reads a year with a million attempts, of 50 users on 2,048 nodes. One in ten is a restart.
func BenchmarkUsage(b *testing.B) {
	const year Time = 30_000_000 * 1_000_000
	for engine, database := range map[string]func(testing.TB) string{"sqlite": testdb.SQLite, "postgres": testdb.Postgres} {
		s, err := Open(b.Context(), database(b))
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = s.Close() })
		err = s.engine.write.Exec(`WITH RECURSIVE numbers (n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)
			INSERT INTO ledger SELECT n * 30000000, n, 1, n * 30000000 - 600000000, n % 10 > 0, 'user-' || (n % 50), 8, 8, FALSE, 0, NULL, '{"node-' || (n % 2048) || '":8}' FROM numbers;
			INSERT INTO run_tags SELECT run_id, 'tag-' || (run_id % 20) FROM ledger WHERE run_id % 3 = 0;
			ANALYZE`).Error
		if err != nil {
			b.Fatal(err)
		}
		for _, by := range []spec.UsageBy{spec.UsageByUser, spec.UsageByTag, spec.UsageByNode} {
			for period, from := range map[string]Time{"year": 0, "month": year - year/12} {
				b.Run(engine+"/"+string(by)+"/"+period, func(b *testing.B) {
					for b.Loop() {
						if _, err := Get(b.Context(), s, func(r Reader) (spec.UsageList, error) { return r.Usage(by, from, year, year) }); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		}
	}
}
