package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"ringside/spec"
)

// UsageQuery selects usage. Zero fields give all time, by user.
type UsageQuery struct {
	By spec.UsageBy
	// From and To are dates in UTC, which are both included, or times in RFC 3339.
	From, To string
}

func (q UsageQuery) values() url.Values {
	return params{}.text("by", string(q.By)).text("from", q.From).text("to", q.To).values()
}

// Usage reads the slot time that runs have used, and lost to faults.
func (c *Client) Usage(ctx context.Context, q UsageQuery) (spec.UsageList, error) {
	return get[spec.UsageList](ctx, c, "/usage", q.values())
}

// UsageCSV opens usage as a table for a spreadsheet.
func (c *Client) UsageCSV(ctx context.Context, q UsageQuery) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: "/usage.csv", query: q.values()})
}
