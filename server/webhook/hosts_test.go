package webhook

import (
	"strings"
	"testing"
)

// These tests only parse. They open no connection.

func TestTheAllowListGoesByTheParsedHostAndPort(t *testing.T) {
	t.Parallel()
	hosts := must(ParseHosts([]string{"Hooks.Slack.test.", " *.chat.test", "127.0.0.1:8080", "[0::1]:80", "*.0.0.1"}))
	for address, want := range map[string]string{
		"https://hooks.slack.test/s3cr3t":      "https://hooks.slack.test",
		"HTTPS://HOOKS.slack.TEST.:443/s3cr3t": "https://hooks.slack.test",
		"https://a.b.chat.test?s3cr3t":         "https://a.b.chat.test",
		"http://127.0.0.1:8080/s3cr3t":         "http://127.0.0.1:8080",
		"https://127.0.0.1:8080/s3cr3t":        "https://127.0.0.1:8080",
		"http://[::1]/s3cr3t":                  "http://[::1]",
	} {
		if got, err := hosts.check(address); err != nil || got.String() != want {
			t.Errorf("%s: got %v and %v, want %s", address, got, err, want)
		}
	}
	for address, want := range map[string]string{
		"http://hooks.slack.test/s3cr3t":             "add hooks.slack.test:80 to its --webhook-hosts",
		"http://hooks.slack.test:443/s3cr3t":         "add hooks.slack.test:443",
		"https://hooks.slack.test:8443/s3cr3t":       "add hooks.slack.test:8443",
		"https://hooks.slack.test.other.test/s3cr3t": "add hooks.slack.test.other.test",
		"https://myhooks.slack.test/s3cr3t":          "add myhooks.slack.test",
		"https://a.hooks.slack.test/s3cr3t":          "add a.hooks.slack.test",
		"https://other.test/hooks.slack.test/s3cr3t": "add other.test",
		"https://other.test#@hooks.slack.test":       "add other.test",
		"https://chat.test/s3cr3t":                   "add chat.test",
		"https://mychat.test/s3cr3t":                 "add mychat.test",
		"https://127.0.0.1/s3cr3t":                   "add 127.0.0.1 ",
		"http://127.0.0.1:8081/s3cr3t":               "add 127.0.0.1:8081",
		"http://localhost:8080/s3cr3t":               "add localhost:8080",
		"https://hooks.slack.test@other.test/s3cr3t": "a user or a password",
		"https://a:s3cr3t@hooks.slack.test/":         "a user or a password",
		"https://.chat.test/s3cr3t":                  "not valid",
		"https://hooks.slack.test../s3cr3t":          "not valid",
		"https://hoo\u212as.slack.test/s3cr3t":       "not valid",
		"https://hooks.slack.test:65979/s3cr3t":      "not valid",
		"https://hooks.slack.test:0/s3cr3t":          "not valid",
		"http://[::1%25lo]/s3cr3t":                   "not valid",
		`https://other.test\.chat.test/s3cr3t`:       "not an http",
		"https://hooks.slack.test/s3cr3t\n":          "not an http",
		"ftp://hooks.slack.test/s3cr3t":              "not an http",
		"https:hooks.slack.test/s3cr3t":              "not an http",
		"hooks.slack.test/s3cr3t":                    "not an http",
	} {
		_, err := hosts.check(address)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%q: got %v, want an error with %q and without the path", address, err, want)
		}
	}
}

func TestAnEntryThatIsNoHostIsRefused(t *testing.T) {
	t.Parallel()
	for _, entry := range []string{"", "*", "*.", "a.*.test", "https://a.test", "a.test/s3cr3t", "u@a.test", "a.test:0", "a.test:http", "::1", "*.127.0.0.1"} {
		if hosts, err := ParseHosts([]string{"b.test", entry}); err == nil || !strings.Contains(err.Error(), "entry 2") {
			t.Errorf("%q: got %v and %v, want an error that names entry 2", entry, hosts, err)
		}
	}
}
