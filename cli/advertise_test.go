package cli

import (
	"net"
	"net/netip"
	"os"
	"testing"
)

// boundTo is a listener that only has an address.
type boundTo struct {
	net.Listener
	address string
}

func (b boundTo) Addr() net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(b.address)) }

func TestAServerAdvertisesAnAddressThatOthersCanDial(t *testing.T) {
	hostname, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ listen, advertise, reachedAt, want string }{
		{"0.0.0.0:7000", "", "192.0.2.1", "http://192.0.2.1:7000"},
		{"[::]:7000", "", "2001:db8::1", "http://[2001:db8::1]:7000"},
		{"0.0.0.0:7000", "", "", "http://" + hostname + ":7000"},
		{"192.0.2.2:7000", "", "192.0.2.1", "http://192.0.2.2:7000"},
		{"0.0.0.0:7000", "https://head.example/", "192.0.2.1", "https://head.example"},
	} {
		s := &localServer{listener: boundTo{address: test.listen}}
		if got, _ := s.contact(test.advertise, test.reachedAt); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
