package model

import (
	"fmt"

	"ringside/rank/device"
	"ringside/rank/train/arena"
	"ringside/rank/train/data"
	"ringside/spec"
)

const imageChannels = 3

// buildResNet makes torchvision's ResNet-18.
func buildResNet(m *Model) error {
	o, shape := &m.options, m.options.Columns[columnInputs].Shape
	size := image{shape[1], shape[2], imageChannels}
	first := &stem{options: o, source: m.floatTask(size.pixels(), size.channels)}
	m.addStage(first, m.layer())
	first.conv = m.convNorm("conv1", "bn1", size, o.Config.Width, 7, 2, true)
	first.pool = first.conv.out.slide(3, 2)
	size = image{first.pool.OutH, first.pool.OutW, o.Config.Width}

	for i := range 8 {
		name := fmt.Sprintf("layer%d.%d.", 1+i/2, i%2)
		channels := o.Config.Width << (i / 2)
		stride := 1
		if channels != size.channels {
			stride = 2
		}
		b := &block{options: o}
		m.addStage(b, m.layer())
		b.first = m.convNorm(name+"conv1", name+"bn1", size, channels, 3, stride, true)
		b.second = m.convNorm(name+"conv2", name+"bn2", b.first.out, channels, 3, 1, true)
		if stride == 2 {
			b.shortcut = m.convNorm(name+"downsample.0", name+"downsample.1", size, channels, 1, stride, false)
		}
		size = b.second.out
	}

	if o.Rows*size.pixels() == 1 { // it would be normalised to zero, and nothing before it would ever learn
		return &spec.Cause{
			Code:     spec.CauseBadInput,
			Evidence: fmt.Sprintf("with train.batch_size 1 and images of %d×%d, resnet18's last batch norms would have one value to normalise", shape[1], shape[2]),
			Advice:   "Raise train.batch_size: batch norm sees only one pass of one rank.",
		}
	}
	last, pool := m.layer(), m.meanPool(size)
	m.task = imageTask{first.source, pool}
	m.addStage(pool)
	fc := m.torchLinear("fc", size.channels, o.Config.NumClasses)
	m.addStage(&classifier{options: o, scorer: scorer{linear: fc, labels: first.source.labels, judged: true}}, last)
	return nil
}

// stem is the first convolution and its max pool.
type stem struct {
	options *Options
	source  *floatTask
	conv    *convNorm
	pool    device.Window

	features, picks  device.Tensor
	spare, dFeatures device.Tensor
	room             gradient
}

func (s *stem) reserve(outputs, kept, scratch *arena.Arena) device.Tensor {
	o, out := s.options, s.conv.out
	features := func(a *arena.Arena) device.Tensor { return a.Take(o.Type, o.Rows, out.pixels(), out.channels) }
	s.room = gradient{patches: scratch.Take(o.Type, o.Rows, s.conv.reserve(kept, o)), dProduct: features(scratch)}
	s.features = features(kept)
	s.dFeatures = features(scratch)
	s.spare = scratch.Take(o.Type, s.source.inputs.count)
	s.picks = kept.Take(device.Uint8, o.Rows, s.pool.OutH, s.pool.OutW, out.channels)
	return outputs.Take(o.Type, s.picks.Count())
}

func (s *stem) window(p *Pass) (w device.Window, pooled int) {
	w = s.pool
	w.Images = p.Batch.Rows
	return w, w.Places() * w.Channels
}

func (s *stem) forward(p *Pass, y, _ device.Tensor) {
	w, pooled := s.window(p)
	s.conv.forward(p, s.features, s.source.load(p, s.spare), none, s.room.patches)
	p.Device.MaxPool(y.Part(0, pooled), s.picks.Slice(0, pooled), s.features.Part(0, w.Inputs()), w)
}

func (s *stem) backward(p *Pass, _, dy, _, _ device.Tensor) {
	w, pooled := s.window(p)
	p.Device.MaxPoolGrad(s.dFeatures.Part(0, w.Inputs()), dy.Part(0, pooled), s.picks.Slice(0, pooled), w)
	s.conv.backward(p, none, s.dFeatures, s.source.load(p, s.spare), s.features, s.room, false)
}

// block is relu(second(first(x)) + shortcut(x)).
type block struct {
	options       *Options
	first, second *convNorm
	shortcut      *convNorm // nil where it is x itself

	middle, spare device.Tensor
	room          gradient
}

func (b *block) reserve(outputs, kept, scratch *arena.Arena) device.Tensor {
	o, out := b.options, b.second.out
	features := func(a *arena.Arena) device.Tensor { return a.Take(o.Type, o.Rows, out.pixels(), out.channels) }
	patches := max(b.first.reserve(kept, o), b.second.reserve(kept, o))
	if b.shortcut != nil {
		patches = max(patches, b.shortcut.reserve(kept, o))
	}
	b.room = gradient{patches: scratch.Take(o.Type, o.Rows, patches), dProduct: features(scratch)}
	b.middle = features(kept)
	b.spare = features(scratch)
	return features(outputs)
}

func (b *block) forward(p *Pass, y, x device.Tensor) {
	residual := x
	if b.shortcut != nil {
		residual = b.spare
		b.shortcut.forward(p, residual, x, none, b.room.patches)
	}
	b.first.forward(p, b.middle, x, none, b.room.patches)
	b.second.forward(p, y, b.middle, residual, b.room.patches)
}

func (b *block) backward(p *Pass, dx, dy, x, y device.Tensor) {
	dMiddle := b.spare
	b.second.backward(p, dMiddle, dy, b.middle, y, b.room, false)
	if b.shortcut != nil {
		b.shortcut.backward(p, dx, dy, x, y, b.room, false) // without a ReLU, y is not read
	} else {
		p.Device.Copy(dx.Buffer, b.second.matrix(p, dy).Buffer)
	}
	b.first.backward(p, dx, dMiddle, x, b.middle, b.room, true)
}

// meanPool is the mean over each image's pixels.
type meanPool struct {
	options *Options
	in      image
	owners  field // the image of each pixel
	pixels  field // 0, 1, 2 and so on
}

func (m *Model) meanPool(in image) *meanPool {
	count := m.options.Rows * in.pixels()
	return &meanPool{options: &m.options, in: in, owners: m.field(count), pixels: m.field(count)}
}

func (s *meanPool) pack(b *Batch) {
	for i := range b.Rows * s.in.pixels() {
		s.owners.ints(b)[i] = int32(i / s.in.pixels())
		s.pixels.ints(b)[i] = int32(i)
	}
}

func (s *meanPool) reserve(outputs, _, _ *arena.Arena) device.Tensor {
	return outputs.Take(s.options.Type, s.options.Rows, s.in.channels)
}

func (s *meanPool) forward(p *Pass, y, x device.Tensor) {
	count := p.Batch.Rows * s.in.pixels()
	mean := y.Matrix(p.Batch.Rows, s.in.channels)
	p.Device.Zero(mean.Buffer)
	p.Device.ScatterAdd(mean, x.Matrix(count, s.in.channels), s.owners.on(p, count), s.pixels.on(p, count))
	p.Device.Convert(mean.Tensor, mean.Tensor, 1/float32(s.in.pixels()), false)
}

func (s *meanPool) backward(p *Pass, dx, dy, _, _ device.Tensor) {
	count := p.Batch.Rows * s.in.pixels()
	dMean := dy.Matrix(p.Batch.Rows, s.in.channels)
	p.Device.Convert(dMean.Tensor, dMean.Tensor, 1/float32(s.in.pixels()), false)
	p.Device.Gather(dx.Matrix(count, s.in.channels), dMean, s.owners.on(p, count), false)
}

// imageTask packs images, and what their mean pool needs.
type imageTask struct {
	*floatTask
	pool *meanPool
}

func (t imageTask) pack(b *Batch, rows []data.Row) {
	t.floatTask.pack(b, rows)
	t.pool.pack(b)
}
