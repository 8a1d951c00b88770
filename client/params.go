package client

import (
	"fmt"
	"net/url"
)

// params is a query that leaves out zero values.
type params url.Values

func (p params) text(name, value string) params {
	if value != "" {
		p[name] = []string{value}
	}
	return p
}

func (p params) number(name string, value int) params {
	if value != 0 {
		p.optional(name, &value)
	}
	return p
}

func (p params) optional(name string, value *int) params {
	if value != nil {
		p[name] = []string{fmt.Sprint(*value)}
	}
	return p
}

func (p params) values() url.Values { return url.Values(p) }
