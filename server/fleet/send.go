package fleet

import "ringside/wire"

// Send gives a node's worker a message, and returns a channel that is closed when that connection has ended.
// If the node is not connected to this server, the channel is closed already.
func (f *Fleet) Send(node string, message wire.FromServer) (disconnected <-chan struct{}) {
	f.mu.Lock()
	l := f.links[node]
	f.mu.Unlock()
	if l != nil && l.send(message) == nil {
		return l.done
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}
