package data

import "ringside/rank/device"

// Loader puts one rank's slice of each global batch on its device.
type Loader struct {
	// Batch holds each column's rows, as of the last Load.
	Batch []device.Buffer

	memory      device.Memory
	set         Set
	order       Order
	columns     []Column
	first, rows int      // the rank's places in the global batch
	staged      [][]byte // Batch, on the host
	row         Row
}

// NewLoader prepares to load the given number of rows for a rank.
func NewLoader(memory device.Memory, set Set, order Order, columns []Column, rank, rows int) (*Loader, error) {
	l := &Loader{memory: memory, set: set, order: order, columns: columns, first: rank * rows, rows: rows, row: make(Row, len(columns))}
	for _, c := range columns {
		buffer, err := memory.Alloc(rows * c.RowBytes())
		if err != nil {
			return nil, err
		}
		l.Batch = append(l.Batch, buffer)
		l.staged = append(l.staged, device.BytesOf(make([]int32, rows*c.Width())))
	}
	return l, nil
}

// Load queues the upload of a step's rows.
func (l *Loader) Load(step int) {
	for r := range l.rows {
		for i, c := range l.columns {
			l.row[i] = l.staged[i][r*c.RowBytes():][:c.RowBytes()]
		}
		l.set.Read(l.row, l.order.Row(step, l.first+r))
	}
	for i, rows := range l.staged {
		l.memory.Upload(l.Batch[i], rows)
	}
}
