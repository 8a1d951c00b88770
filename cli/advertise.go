package cli

import (
	"cmp"
	"net"
	"os"
	"strconv"
	"strings"

	"ringside/server/peers"
)

// contact tells the other servers on a database how to reach this one. reachedAt is
// the address at which workers on other machines have reached it, if any has.
func (s *localServer) contact(advertise, reachedAt string) (address, certificate string) {
	scheme := "http://"
	if s.tls != nil {
		scheme = "https://"
		if current, err := s.tls.GetCertificate(nil); err == nil {
			certificate = peers.Fingerprint(current.Certificate[0])
		}
	}
	if advertise != "" {
		return strings.TrimRight(advertise, "/"), certificate
	}
	bound := s.listener.Addr().(*net.TCPAddr)
	if !bound.IP.IsUnspecified() {
		return scheme + bound.String(), certificate
	}
	hostname, _ := os.Hostname() // Without one, the others say that --advertise is needed.
	return scheme + net.JoinHostPort(cmp.Or(reachedAt, hostname), strconv.Itoa(bound.Port)), certificate
}
