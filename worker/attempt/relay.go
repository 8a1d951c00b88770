package attempt

import (
	"net"
	"net/http"
	"os"
	"time"

	"ringside/worker/proc"
)

// startRelay serves the attempt's routes on the allocation's socket, until stop is called.
func (a *Allocation) startRelay() (stop func(), err error) {
	path := a.path(relaySocket)
	listener, err := proc.Listen(path)
	if err != nil {
		return nil, err
	}
	if err := a.giveToRanks(path); err != nil {
		listener.Close()
		return nil, err
	}
	server := &http.Server{Handler: a.node.Server.Relay(a.id), ReadHeaderTimeout: time.Minute}
	// Close does not wait for connections, so they are counted here.
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			a.node.Tasks.Add(1)
		case http.StateClosed:
			a.node.Tasks.Done()
		}
	}
	a.node.Tasks.Go(func() { _ = server.Serve(listener) }) // it ends when it is closed
	return func() {
		server.Close()
		_ = os.Remove(path)
	}, nil
}

// giveToRanks makes the ranks' account the owner of a file. It takes the account from
// the artifacts folder, because an adopted allocation has no other record of it.
func (a *Allocation) giveToRanks(path string) error {
	if a.node.RunAs == "" {
		return nil
	}
	artifacts, err := os.Lstat(a.path(artifactsFolder))
	if err != nil {
		return nil //nolint:nilerr // a rank deleted the folder, which is no reason to fail its run
	}
	return os.Chown(path, ownerOf(artifacts), -1)
}
