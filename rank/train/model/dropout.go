package model

import (
	"ringside/rank/device"
	"ringside/rank/train/data"
)

// dropout is one place where a model drops elements.
type dropout struct {
	rate float32
	site uint64
}

func (m *Model) dropout(rate float64) dropout {
	m.sites++
	if m.options.NoDropout {
		rate = 0
	}
	return dropout{float32(rate), uint64(m.sites)}
}

// ownDropout is for elements that only this rank of its group has. The others drop different ones.
func (m *Model) ownDropout(rate float64) dropout {
	d := m.dropout(rate)
	d.site += uint64(m.options.Part) << 32
	return d
}

func (d dropout) in(p *Pass) device.Dropout {
	if p.Eval || d.rate == 0 {
		return device.Dropout{}
	}
	return device.Dropout{Rate: d.rate, Key: data.Mix(p.Key + d.site)}
}

// apply returns x with elements dropped. It is in spare, which may be x, unless nothing is dropped.
func (d dropout) apply(p *Pass, spare device.Tensor, x device.Matrix) device.Matrix {
	drop := d.in(p)
	if drop.Rate == 0 {
		return x
	}
	rows := x.Batch * x.Rows
	p.Device.Combine(spare.Matrix(rows, x.Cols), x.Matrix(rows, x.Cols), device.Tensor{}, device.Tensor{}, drop)
	return spare.Matrices(x.Batch, x.Rows, x.Cols)
}
