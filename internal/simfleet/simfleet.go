// Package simfleet simulates thousands of GPU nodes, for tests and benchmarks.
package simfleet

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"ringside/internal/testcluster"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/uplink"
)

// GPUsPerNode is the slots of each node.
const GPUsPerNode = 8

// RawWindow is how many frames a released worker sends before it waits for an acknowledgement.
const RawWindow = 4

// Fleet is workers that speak the real protocol over real sockets, and start nothing.
type Fleet struct {
	server *uplink.Server
	Nodes  []*Node
	// Reconciled counts the connections that have had an assignment.
	Reconciled atomic.Int64
}

// Node is one simulated worker.
type Node struct {
	// Answers has a value for each receipt, or each frame of acknowledgements. It says whether the output was stored.
	Answers chan bool

	mu   sync.Mutex
	conn *websocket.Conn
	// AttemptID and FirstRank are those of its last allocation.
	AttemptID string
	FirstRank int
}

// Start joins node-1 and up, in racks of 32, until the test ends. It does not wait for them.
func Start(c *testcluster.Cluster, nodes int) *Fleet {
	f := &Fleet{server: testcluster.Must(uplink.New(c.URL, testcluster.WorkerToken, nil))(c.T)}
	for number := range nodes {
		node := &Node{Answers: make(chan bool, RawWindow)}
		f.Nodes = append(f.Nodes, node)
		go f.work(c.T.Context(), node, helloOf(number+1))
	}
	return f
}

func helloOf(number int) wire.Hello {
	hello := wire.Hello{Protocol: wire.Version, Revision: wire.RevisionKeep, Name: fmt.Sprint("node-", number), WorkerID: fmt.Sprint(number), Version: "simulated",
		Address: fmt.Sprintf("10.0.%d.%d", number/256, number%256), Device: spec.DeviceCUDA, Slots: GPUsPerNode,
		Labels: map[string]string{"rack": fmt.Sprint(number / 32), "gpu_model": "simulated"}}
	for i := range GPUsPerNode {
		hello.Devices = append(hello.Devices, spec.Device{Index: i, Name: "simulated", UUID: fmt.Sprintf("GPU-%032d", number*GPUsPerNode+i), BusID: "00000000:10:00.0"})
	}
	return hello
}

func (f *Fleet) work(ctx context.Context, node *Node, hello wire.Hello) {
	pauses := uplink.NewBackOff()
	for {
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return
		}
		if conn, err := f.server.Connect(ctx); err == nil {
			f.converse(ctx, node, conn, hello)
			pauses.Reset()
		}
	}
}

// fromServer decodes only what is needed, since these workers share the server's cores.
type fromServer struct {
	Assignment *struct {
		Allocations []assigned `json:"shares"`
	}
	Receipt *wire.Receipt
	Acks    []struct{}
}

type assigned struct {
	AttemptID string `json:"attempt_id"`
	Stop      bool
	Processes []wire.ProcessStatus
}

func (f *Fleet) converse(ctx context.Context, node *Node, conn *websocket.Conn, hello wire.Hello) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if conn.WriteJSON(wire.FromWorker{Hello: &hello}) != nil {
		return
	}
	node.mu.Lock()
	node.conn = conn
	node.mu.Unlock()
	countOnce := sync.OnceFunc(func() { f.Reconciled.Add(1) })
	for {
		var message fromServer
		if conn.ReadJSON(&message) != nil {
			return
		}
		switch {
		case message.Receipt != nil:
			node.Answers <- !message.Receipt.Retry && message.Receipt.Resume == nil
		case message.Acks != nil:
			node.Answers <- true
		case message.Assignment != nil:
			node.Send(wire.FromWorker{Report: node.take(message.Assignment.Allocations)})
			countOnce()
		default:
			node.Send(wire.FromWorker{}) // A heartbeat answers the server's.
		}
	}
}

// take reports that every process has started, or has stopped if it was told to.
func (n *Node) take(allocations []assigned) *wire.Report {
	n.mu.Lock()
	defer n.mu.Unlock()
	report := &wire.Report{}
	for _, allocation := range allocations {
		n.AttemptID = allocation.AttemptID
		n.FirstRank = allocation.Processes[0].ID
		for i := range allocation.Processes {
			allocation.Processes[i].PID = 1000 + i
			if allocation.Stop {
				allocation.Processes[i].Exit = &wire.Exit{Code: 143, Stopped: true, At: time.Now()}
			}
		}
		report.Allocations = append(report.Allocations, wire.AllocationStatus{AttemptID: allocation.AttemptID, Processes: allocation.Processes, Done: allocation.Stop})
	}
	return report
}

// Send ignores errors. The reader meets the same one, and reconnects.
func (n *Node) Send(message wire.FromWorker) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.conn.WriteJSON(message)
}

// SendBinary is [Node.Send] for a binary frame.
func (n *Node) SendBinary(frame []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.conn.WriteMessage(websocket.BinaryMessage, frame)
}
