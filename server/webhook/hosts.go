package webhook

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Hosts is the allow-list for users' webhooks. The zero value allows nothing.
type Hosts []hostRule

// hostRule is one entry: HOST, *.DOMAIN, or either with :PORT.
type hostRule struct {
	host       string
	subdomains bool   // it matches the names below host, and not host itself
	port       uint16 // 0 for HTTPS on its default port
}

const httpsPort = 443

var defaultPorts = map[string]uint16{"http": 80, "https": httpsPort}

// hostName is ASCII only, since an HTTP client maps other letters to a name that was never checked.
var hostName = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?$`)

// ParseHosts reads entries such as hooks.slack.com, *.example.com, 10.0.0.5:8080 and [fd00::5]:8080.
func ParseHosts(entries []string) (Hosts, error) {
	var hosts Hosts
	for i, entry := range entries {
		rule, ok := parseRule(strings.TrimSpace(entry))
		if !ok { // It is not quoted, since it may be a whole URL.
			return nil, fmt.Errorf("cannot read entry %d; use HOST, HOST:PORT or *.DOMAIN, with no scheme or path, as in hooks.slack.com", i+1)
		}
		hosts = append(hosts, rule)
	}
	return hosts, nil
}

func parseRule(entry string) (rule hostRule, ok bool) {
	entry, rule.subdomains = strings.CutPrefix(entry, "*.")
	parsed, err := url.Parse("//" + entry)
	if err != nil || parsed.Host != entry {
		return rule, false
	}
	rule.host, rule.port, ok = hostAndPort(parsed)
	if rule.subdomains && isAddress(rule.host) {
		return rule, false
	}
	return rule, ok
}

// hostAndPort gives each host one spelling. The port is 0 if the URL has none.
func hostAndPort(u *url.URL) (host string, port uint16, ok bool) {
	if u.Port() != "" {
		number, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || number == 0 {
			return "", 0, false
		}
		port = uint16(number)
	}
	if strings.HasPrefix(u.Host, "[") {
		address, err := netip.ParseAddr(u.Hostname())
		return address.String(), port, err == nil && address.Zone() == ""
	}
	return strings.ToLower(strings.TrimSuffix(u.Hostname(), ".")), port, hostName.MatchString(u.Hostname())
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// Strings lists the entries.
func (h Hosts) Strings() []string {
	entries := make([]string, len(h))
	for i, rule := range h {
		entries[i] = rule.String()
	}
	return entries
}

func (r hostRule) String() string {
	entry := net.JoinHostPort(r.host, strconv.Itoa(int(r.port)))
	if r.subdomains {
		entry = "*." + entry
	}
	return strings.TrimSuffix(entry, ":0")
}

// origin is all of a URL that the allow-list goes by, and all that is ever shown of it.
type origin struct {
	scheme, host string
	port         uint16
}

// parseOrigin never quotes the URL in an error.
func parseOrigin(address string) (origin, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || defaultPorts[parsed.Scheme] == 0 {
		return origin{}, errors.New("is not an http:// or https:// URL")
	}
	if parsed.User != nil {
		return origin{}, errors.New("may not have a user or a password before its host")
	}
	host, port, ok := hostAndPort(parsed)
	if !ok {
		return origin{}, errors.New("has a host or a port that is not valid; write an international name in Punycode")
	}
	if port == 0 {
		port = defaultPorts[parsed.Scheme]
	}
	return origin{parsed.Scheme, host, port}, nil
}

func (o origin) String() string {
	shown := hostRule{host: o.host}
	if o.port != defaultPorts[o.scheme] {
		shown.port = o.port
	}
	return o.scheme + "://" + shown.String()
}

// narrowestRule is the entry that allows the origin, and the least besides.
func (o origin) narrowestRule() hostRule {
	if o.scheme == "https" && o.port == httpsPort {
		return hostRule{host: o.host}
	}
	return hostRule{host: o.host, port: o.port}
}

func (o origin) matches(rule hostRule) bool {
	if rule.port != o.port && rule.port != o.narrowestRule().port {
		return false
	}
	if rule.subdomains {
		return !isAddress(o.host) && strings.HasSuffix(o.host, "."+rule.host)
	}
	return o.host == rule.host
}

// check returns the origin of a URL that is allowed. Its error reads on from the words "the URL".
func (h Hosts) check(address string) (origin, error) {
	o, err := parseOrigin(address)
	switch {
	case err != nil:
		return o, err
	case len(h) == 0:
		return o, fmt.Errorf("is at %v, and this server allows users no webhooks; an admin must start it with --webhook-hosts %v", o, o.narrowestRule())
	case !slices.ContainsFunc(h, o.matches):
		return o, fmt.Errorf("is at %v, and this server allows only %s; an admin must add %v to its --webhook-hosts", o, strings.Join(h.Strings(), ", "), o.narrowestRule())
	}
	return o, nil
}
