package scale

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

const gpusPerNode = 8

// simulated is workers that speak the real protocol over real sockets, and start nothing.
type simulated struct {
	server *uplink.Server
	nodes  []*simulatedNode
	// reconciled counts the connections that have had an assignment.
	reconciled atomic.Int64
}

type simulatedNode struct {
	// answers has a value for each receipt, or each frame of acknowledgements. It says whether the output was stored.
	answers chan bool

	mu        sync.Mutex
	conn      *websocket.Conn
	attemptID string // of its last allocation
	firstRank int
}

func simulate(c *testcluster.Cluster, nodes int) *simulated {
	s := &simulated{server: testcluster.Must(uplink.New(c.URL, testcluster.WorkerToken, nil))(c.T)}
	for number := range nodes {
		node := &simulatedNode{answers: make(chan bool, rawWindow)}
		s.nodes = append(s.nodes, node)
		go s.work(c.T.Context(), node, helloOf(number+1))
	}
	return s
}

func helloOf(number int) wire.Hello {
	hello := wire.Hello{Protocol: wire.Version, Revision: wire.RevisionKeep, Name: fmt.Sprint("node-", number), WorkerID: fmt.Sprint(number), Version: "simulated",
		Address: fmt.Sprintf("10.0.%d.%d", number/256, number%256), Device: spec.DeviceCUDA, Slots: gpusPerNode,
		Labels: map[string]string{"rack": fmt.Sprint(number / 32), "gpu_model": "simulated"}}
	for i := range gpusPerNode {
		hello.Devices = append(hello.Devices, spec.Device{Index: i, Name: "simulated", UUID: fmt.Sprintf("GPU-%032d", number*gpusPerNode+i), BusID: "00000000:10:00.0"})
	}
	return hello
}

func (s *simulated) work(ctx context.Context, node *simulatedNode, hello wire.Hello) {
	pauses := uplink.NewBackOff()
	for sleepUntil(ctx, time.Now().Add(pauses.NextBackOff())) {
		if conn, err := s.server.Connect(ctx); err == nil {
			s.converse(ctx, node, conn, hello)
			pauses.Reset()
		}
	}
}

// sleepUntil reports false if ctx ended first.
func sleepUntil(ctx context.Context, moment time.Time) bool {
	select {
	case <-time.After(time.Until(moment)):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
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

func (s *simulated) converse(ctx context.Context, node *simulatedNode, conn *websocket.Conn, hello wire.Hello) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if conn.WriteJSON(wire.FromWorker{Hello: &hello}) != nil {
		return
	}
	node.mu.Lock()
	node.conn = conn
	node.mu.Unlock()
	countOnce := sync.OnceFunc(func() { s.reconciled.Add(1) })
	for {
		var message fromServer
		if conn.ReadJSON(&message) != nil {
			return
		}
		switch {
		case message.Receipt != nil:
			node.answers <- !message.Receipt.Retry && message.Receipt.Resume == nil
		case message.Acks != nil:
			node.answers <- true
		case message.Assignment != nil:
			node.send(wire.FromWorker{Report: node.take(message.Assignment.Allocations)})
			countOnce()
		default:
			node.send(wire.FromWorker{}) // A heartbeat answers the server's.
		}
	}
}

// take reports that every process has started, or has stopped if it was told to.
func (n *simulatedNode) take(allocations []assigned) *wire.Report {
	n.mu.Lock()
	defer n.mu.Unlock()
	report := &wire.Report{}
	for _, allocation := range allocations {
		n.attemptID = allocation.AttemptID
		n.firstRank = allocation.Processes[0].ID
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

// send and sendBinary ignore errors. The reader meets the same one, and reconnects.
func (n *simulatedNode) send(message wire.FromWorker) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.conn.WriteJSON(message)
}

func (n *simulatedNode) sendBinary(frame []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.conn.WriteMessage(websocket.BinaryMessage, frame)
}
